// A photo with its caption, whose words show their probability and attention. cards.py makes the records.

const $ = (selector, root = document) => root.querySelector(selector);
const percent = (probability) => `${(100 * probability).toFixed(probability < 0.1 ? 1 : 0)}%`;

// Everything a user wrote enters the page through here or textContent, and so stays text.
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function paintAttention(canvas, record, index) {
  const [rows, columns] = record.grid;
  const levels = atob(record.attention).slice(index * rows * columns);
  const grid = new ImageData(columns, rows);
  for (let cell = 0; cell < rows * columns; cell++) grid.data.set([levels.charCodeAt(cell), 0, 0, 255], 4 * cell);
  const small = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
  small.getContext("2d").putImageData(grid, 0, 0);

  // Smooth the levels first and colour them second, as the PNG figures do.
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.imageSmoothingQuality = "high";
  context.drawImage(small, 0, 0, canvas.width, canvas.height);
  const veil = context.getImageData(0, 0, canvas.width, canvas.height);
  for (let at = 0; at < veil.data.length; at += 4) veil.data.set(palette[veil.data[at]], at);
  context.putImageData(veil, 0, 0);
}

// Words are found in the caption's own text, which therefore appears exactly as written, with or without spaces.
function fillCaption(card, record) {
  const [caption, canvas, readout] = [".caption", "canvas", ".readout"].map((selector) => $(selector, card));
  const showPhoto = () => $(".stage", card).scrollIntoView({ block: "nearest" });
  let rest = record.caption;
  const words = record.words.map((text, index) => {
    const word = element("span", "word", text);
    const start = rest.indexOf(text);
    if (start < 0) return word;
    caption.append(rest.slice(0, start), word);
    rest = rest.slice(start + text.length);
    word.tabIndex = 0;
    word.style.setProperty("--probability", percent(record.probabilities[index]));
    word.onpointerenter = word.onfocus = () => show(index);
    word.onclick = showPhoto;
    word.onkeyup = (event) => event.key === "Tab" && showPhoto();
    return word;
  });
  caption.append(rest);

  function show(index) {
    words.forEach((word, other) => word.classList.toggle("shown", other === index));
    readout.hidden = index < 0;
    canvas.hidden = index < 0 || !record.attention;
    if (index >= 0) readout.textContent = `${record.words[index]} · ${percent(record.probabilities[index])}`;
    if (!canvas.hidden) paintAttention(canvas, record, index);
  }
  // Clearing on leaving the caption, not the word, keeps the photo from flashing between words.
  caption.onpointerleave = () => show(words.indexOf(document.activeElement));
  caption.addEventListener("focusout", () => show(-1));
}

function buildCard(record, shownMeasures, sortedBy) {
  const card = $("#card").content.firstElementChild.cloneNode(true);
  fillCaption(card, record);
  if (record.photo) {
    $(".photo", card).style.setProperty("--ratio", record.photo.width / record.photo.height);
    Object.assign($("img", card), { src: `data:image/webp;base64,${record.photo.webp}`, alt: record.caption });
  } else {
    $(".photo", card).replaceWith("The picture could not be read");
  }
  for (const name of shownMeasures.filter((name) => name in record.scores)) {
    const pair = [element("dt", "", name), element("dd", "", record.scores[name].toFixed(1))];
    $(".scores", card).append(element("div", name === sortedBy ? "sorted" : "", ...pair));
  }
  $(".references", card).append(...record.references.map((text) => element("li", "", text)));
  $(".name", card).textContent = record.name;
  return card;
}

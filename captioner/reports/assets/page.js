"use strict";

// Cards are built a screenful or two at a time, so the page costs little however many records it holds.
const BATCH = 48;

const $ = (selector, root = document) => root.querySelector(selector);
const { measures, palette } = JSON.parse($("#settings").textContent);
const records = Array.from(document.querySelectorAll(".record"), (script) => JSON.parse(script.textContent));
const fold = (text) => text.normalize("NFKC").toLowerCase();
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
let matches = [];

for (const record of records) record.text = fold([record.name, record.caption, ...record.references].join("\n"));

// Everything a user wrote enters the page through here or textContent, and so stays text.
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

const percent = (probability) => `${(100 * probability).toFixed(probability < 0.1 ? 1 : 0)}%`;
const chosenOrder = () => $("#order").selectedOptions[0].dataset;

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

function fillCaption(card, record) {
  const [caption, canvas, readout] = [".caption", "canvas", ".readout"].map((selector) => $(selector, card));
  const words = record.words.map((text, index) => {
    const word = element("span", "word", text);
    word.tabIndex = 0;
    word.style.setProperty("--probability", percent(record.probabilities[index]));
    word.onpointerenter = word.onfocus = () => show(index);
    word.onkeyup = (event) => event.key === "Tab" && $(".stage", card).scrollIntoView({ block: "nearest" });
    // Chinese has no spaces: follow the caption on whether one stands between two words.
    const last = record.words[index - 1];
    const joined = record.caption.includes(last + text) && !record.caption.includes(`${last} ${text}`);
    caption.append(index === 0 || joined ? "" : " ", word);
    return word;
  });
  if (!words.length) caption.textContent = record.caption || "(empty caption)";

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

function buildCard(record) {
  const card = $("#card").content.firstElementChild.cloneNode(true);
  fillCaption(card, record);
  if (record.photo) {
    $(".photo", card).style.setProperty("--ratio", record.photo.width / record.photo.height);
    Object.assign($("img", card), { src: `data:image/webp;base64,${record.photo.webp}`, alt: record.caption });
  } else {
    $(".photo", card).replaceWith("The picture could not be read");
  }
  for (const name of measures.filter((name) => name in record.scores)) {
    const pair = [element("dt", "", name), element("dd", "", record.scores[name].toFixed(1))];
    $(".scores", card).append(element("div", name === chosenOrder().measure ? "sorted" : "", ...pair));
  }
  $(".references", card).append(...record.references.map((text) => element("li", "", text)));
  $(".name", card).textContent = record.name;
  return card;
}

function showMore() {
  const shown = $("#cards").childElementCount;
  $("#cards").append(...matches.slice(shown, shown + BATCH).map(buildCard));
  $("#more").hidden = shown + BATCH >= matches.length;
}

function refresh() {
  const terms = fold($("#search").value).split(/\s+/);
  const { measure, sign } = chosenOrder();
  const key = (record) => (measure in record.scores ? sign * record.scores[measure] : Infinity);
  matches = records.filter((record) => terms.every((term) => record.text.includes(term)));
  matches.sort((a, b) => key(a) - key(b) || byName(a.name, b.name));

  const all = `${records.length.toLocaleString("en")} image${records.length === 1 ? "" : "s"}`;
  $("#count").textContent = matches.length < records.length ? `${matches.length.toLocaleString("en")} of ${all}` : all;
  scrollTo(0, Math.min(scrollY, $("header").offsetHeight));
  $("#cards").replaceChildren();
  showMore();
}

$("#search").oninput = $("#order").onchange = refresh;
$("#more").onclick = showMore;
new IntersectionObserver((seen) => seen.at(-1).isIntersecting && showMore(), { rootMargin: "800px" }).observe($("#more"));
refresh();

// Editing captions, keeping the edits in the browser, and saving them as a CSV file.

const storageKey = (record) => `captioner correction ${record.key}`;
const oneLine = (text) => text.trim().replace(/\s+/g, " ");
const corrected = () => records.filter((record) => record.correction);
let onlyInMemory = false; // Whether leaving the page would lose a correction.

function withStorage(action) {
  try {
    return action(localStorage);
  } catch {
    $("#no-storage").hidden = false; // The user has blocked it, or it is full.
  }
}

// A correction is empty where the caption stands.
function setCorrection(record, text) {
  record.correction = oneLine(text) === oneLine(record.caption) ? "" : oneLine(text);
}

function loadCorrection(record) {
  setCorrection(record, withStorage((storage) => storage.getItem(storageKey(record))) ?? "");
}

function storeCorrection(record, text) {
  setCorrection(record, text);
  const key = storageKey(record);
  withStorage((storage) => (record.correction ? storage.setItem(key, record.correction) : storage.removeItem(key)));
  onlyInMemory = !$("#no-storage").hidden;
}

function countCorrections() {
  const count = corrected().length;
  $("#save").replaceChildren(`Save ${count || ""}`, element("span", "", count === 1 ? " correction" : " corrections"));
  $("#save").disabled = $("#discard").disabled = !count;
}

// The expressions are those of text/cells.py, so a cell stays text in a spreadsheet and reads back unchanged.
function csvCell(text) {
  const code = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const safe = text.replace(new RegExp(patterns.unsafe, "gu"), code).replace(new RegExp(`^${patterns.formula}`), "'");
  return `"${safe.replaceAll('"', '""')}"`;
}

function saveCorrections() {
  const rows = corrected().map((record) => `${csvCell(record.name)},${csvCell(record.correction)}\n`);
  const file = new Blob(["\ufeffimage,caption\n", ...rows.sort()], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "corrections.csv" }).click();
  onlyInMemory = false;
}

function discardCorrections() {
  if (!confirm("Discard every correction on this page? Files that you saved are not changed.")) return;
  for (const record of corrected()) storeCorrection(record, "");
  refresh();
}

function addEditor(card, record) {
  const editor = element("p", "correction", record.correction);
  Object.assign(editor, { contentEditable: "plaintext-only", role: "textbox", ariaLabel: `Caption of ${record.name}` });
  Object.assign(editor, { dir: "auto", enterKeyHint: "next" });
  $(".caption", card).before(editor);
  card.classList.toggle("corrected", Boolean(record.correction));
  let before; // What Escape goes back to.

  function change(text) {
    storeCorrection(record, text);
    card.classList.toggle("corrected", Boolean(record.correction));
    countCorrections();
  }
  $(".edit", card).onclick = () => {
    editor.textContent = record.correction || record.caption;
    card.classList.add("editing");
    editor.focus({ preventScroll: true });
    getSelection().selectAllChildren(editor);
    card.scrollIntoView({ block: "nearest" });
    editor.scrollIntoView({ block: "nearest" }); // In case the card is taller than the window.
  };
  $(".undo", card).onclick = () => {
    change("");
    $(".edit", card).focus();
  };
  editor.oninput = () => change(editor.innerText); // At every key, so that a reload loses nothing.
  editor.onfocus = () => {
    before = record.correction;
    card.classList.add("editing");
  };
  editor.onblur = () => {
    if (document.activeElement === editor) return; // The user is in another window, and will come back.
    card.classList.remove("editing");
    editor.textContent = record.correction;
  };
  editor.onkeydown = (event) => {
    // Input methods, as for Japanese, use the same keys to settle a word. Safari reports that only by code 229.
    if (event.isComposing || event.keyCode === 229 || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Escape") change(before);
    const next = event.key === "Enter" && (event.shiftKey ? card.previousElementSibling : cardAfter(card));
    if (next) $(".edit", next).click();
    else $(".edit", card).focus();
  };
}

function editFirstInView() {
  const top = Math.max(0, $(".toolbar").getBoundingClientRect().bottom);
  const cards = [document.activeElement.closest("article"), ...$("#cards").children].filter(Boolean);
  const card = cards.find((card) => {
    const photo = $(".stage", card).getBoundingClientRect();
    return photo.bottom > top && photo.top < innerHeight;
  });
  $(".edit", card ?? $("#cards"))?.click();
}

$("#correct").onclick = editFirstInView;
$("#save").onclick = saveCorrections;
$("#discard").onclick = discardCorrections;
addEventListener("keydown", (event) => {
  const [key, command] = [event.key.toLowerCase(), event.ctrlKey || event.metaKey];
  if (key === "s" && command && !event.altKey && corrected().length) saveCorrections();
  else if (key === "e" && !command && !event.altKey && !event.target.matches("input, .correction")) editFirstInView();
  else return;
  event.preventDefault();
});
addEventListener("beforeunload", (event) => onlyInMemory && event.preventDefault());
// The same report may be open in a second tab.
addEventListener("storage", (event) => {
  const record = records.find((record) => storageKey(record) === event.key);
  if (!record) return;
  loadCorrection(record);
  refresh($("#cards").childElementCount);
});

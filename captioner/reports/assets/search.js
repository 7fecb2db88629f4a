// Matching whole words, and marking what matched.

const fold = (text) => text.normalize("NFKC").toLowerCase();
const LETTER = `(?![${patterns.unspaced}])[\\p{L}\\p{M}]`; // Of a script that puts spaces between its words.
const marks = window.Highlight ? new Highlight() : new Set(); // An older browser searches without marking.
CSS.highlights?.set("match", marks);

// One expression for each term. A term with a digit, dot, slash or underscore is a piece of a file name, and may
// match anywhere. A star at the end of a word stands for the rest of it.
function searchTerms(query) {
  return (fold(query).match(/\S+/g) ?? []).map((term) => {
    const stem = term.replace(/(?<=[\p{L}\p{M}\d])\*$/u, "");
    const literal = stem.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    if (/[\d./_]/.test(stem)) return new RegExp(literal, "giu");
    const boundary = `(?!(?<=${LETTER})${LETTER})`;
    return new RegExp(boundary + literal + (stem === term ? boundary : `(?:${LETTER})*`), "giu");
  });
}

function markMatches(card, terms) {
  for (const field of terms.length ? card.querySelectorAll(".correction, .caption, li, .name") : []) {
    // Folding changes lengths, so note where in the page each folded character came from.
    const [walker, sources] = [document.createTreeWalker(field, NodeFilter.SHOW_TEXT), []];
    let folded = "";
    for (let node; (node = walker.nextNode()); ) {
      for (const { 0: letter, index } of node.data.matchAll(/.\p{M}*/gsu)) {
        folded += fold(letter);
        while (sources.length < folded.length) sources.push({ node, start: index, end: index + letter.length });
      }
    }
    for (const match of terms.flatMap((term) => [...folded.matchAll(term)])) {
      const [first, last] = [sources[match.index], sources[match.index + match[0].length - 1]];
      const range = new Range();
      range.setStart(first.node, first.start);
      range.setEnd(last.node, last.end);
      marks.add(range);
    }
  }
}

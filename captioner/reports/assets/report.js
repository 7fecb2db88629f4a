// The list of cards: its order, its search and its length.

// Cards are built a screenful or two at a time, so the page costs little however many records it holds.
const BATCH = 48;

const records = Array.from(document.querySelectorAll(".record"), (script) => JSON.parse(script.textContent));
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const chosenOrder = () => $("#order").selectedOptions[0].dataset;
let terms = [];
let matches = [];

function showMore(count = BATCH) {
  const shown = $("#cards").childElementCount;
  for (const record of matches.slice(shown, shown + count)) {
    const card = $("#cards").appendChild(buildCard(record, measures, chosenOrder().measure));
    addEditor(card, record);
    markMatches(card, terms);
  }
  $("#more").hidden = shown + count >= matches.length;
  history.replaceState({ search: $("#search").value, order: $("#order").value, shown: shown + count }, "");
}

function cardAfter(card) {
  if (!card.nextElementSibling) showMore();
  return card.nextElementSibling;
}

function rank(record, { measure, sign, corrected }) {
  if (corrected) return record.correction ? 0 : 1;
  return measure in record.scores ? sign * record.scores[measure] : Infinity;
}

function refresh(count = BATCH) {
  const order = { ...chosenOrder() };
  terms = searchTerms($("#search").value);
  matches = records.filter((record) => {
    const text = `${record.text}\n${fold(record.correction)}`;
    return terms.every((term) => text.search(term) >= 0);
  });
  matches.sort((a, b) => rank(a, order) - rank(b, order) || byName(a.name, b.name));

  const all = `${records.length.toLocaleString("en")} image${records.length === 1 ? "" : "s"}`;
  $("#count").textContent = matches.length < records.length ? `${matches.length.toLocaleString("en")} of ${all}` : all;
  $("#nothing").hidden = matches.length > 0 || !terms.length;
  $("#correct").disabled = !matches.length;
  countCorrections();
  marks.clear();
  $("#cards").replaceChildren();
  showMore(Math.max(count, BATCH));
}

for (const record of records) {
  record.text = fold([record.name, record.caption, ...record.references].join("\n"));
  loadCorrection(record);
}
$("#search").oninput = $("#order").onchange = () => {
  scrollTo(0, Math.min(scrollY, $("header").offsetHeight));
  refresh();
};
$("#more").onclick = () => showMore();
addEventListener("beforeprint", () => showMore(matches.length));
new IntersectionObserver((seen) => seen.at(-1).isIntersecting && showMore(), { rootMargin: "800px" }).observe($("#more"));
new ResizeObserver(() => {
  document.documentElement.style.setProperty("--toolbar", `${$(".toolbar").offsetHeight + 4}px`);
}).observe($(".toolbar"));

// After Back or a reload, the page is as the user left it.
$("#search").value = history.state?.search ?? "";
$("#order").selectedIndex = Math.max(0, [...$("#order").options].findIndex(({ value }) => value === history.state?.order));
refresh(history.state?.shown);

// Sending a photo that was chosen, dropped or pasted, and showing its card.

let latest; // The photo whose answer is awaited or shown.

async function requestCard(file) {
  if (file.size > maxBytes) throw new Error(`it is over the limit of ${maxBytes / 1e6} MB`);
  const token = $("#token").value.trim();
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  // The page's own query holds the options, as in /?beam=5.
  const response = await fetch(`card${location.search}`, { method: "POST", body: file, headers }).catch(() => {
    throw new Error("it could not be sent; is the server still running?");
  });
  $("#sign-in").hidden = response.status !== 401;
  if (response.status === 401) {
    $("#token").select();
    throw new Error(token ? "that token is wrong" : "enter the token first");
  }
  if (response.ok) return response.json();
  const refusal = await response.json().catch(() => ({ detail: `the server answered ${response.status}` }));
  throw new Error(refusal.detail.replace(/^picture: /, ""));
}

function show({ card, error, busy = false }) {
  $("#result").ariaBusy = busy;
  $("#choose").textContent = busy ? "Captioning…" : "Choose a photo";
  $("#error").hidden = !error;
  $("#error").textContent = error;
  if (busy) return;
  $("#result").replaceChildren(card ?? "");
  $(".legend").hidden = !card;
}

async function caption(file) {
  latest = file;
  if (!file) return show({ error: "That is not a picture's file. Drop a file, or copy the picture itself." });
  show({ busy: true });
  const outcome = await requestCard(file).then(
    (record) => ({ card: buildCard({ ...record, name: file.name }, Object.keys(record.scores)) }),
    (error) => ({ error: `${file.name}: ${error.message}` }),
  );
  if (file === latest) show(outcome);
}

$("#choose").onclick = () => $("#file").click();
$("#file").onchange = ({ target }) => {
  if (target.files.length) caption(target.files[0]);
  target.value = ""; // So that the same file can be chosen again.
};
$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  caption(latest);
};
addEventListener("paste", (event) => event.target === $("#token") || caption(event.clipboardData.files[0]));
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") caption(event.dataTransfer.files[0]);
  });
}

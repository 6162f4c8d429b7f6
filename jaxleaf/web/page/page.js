// Names of files and classes reach the page through textContent alone, so they stay text.

const COLUMNS = ["path", "label", "confidence", "status"];
const CLASSES_SHOWN = 3;
const FORM_BYTES = 2000; // room for what surrounds a file in its request

const find = (selector, within = document) => within.querySelector(selector);
const copy = (template) => find(template).content.firstElementChild.cloneNode(true);

const model = fetch("model").then((response) => response.json());
let entries = []; // {file, card, answer}, in the order in which they were given
let working = false;

function readable(label) {
  return label.replace(/_+/g, " ").trim() || label;
}

function percent(probability) {
  // No model is certain, and rounding must not say that it is.
  if (probability > 0.99) return "over 99%";
  return probability < 0.01 ? "under 1%" : `${Math.round(100 * probability)}%`;
}

function inWords({ status, label, confidence, reason }) {
  switch (status) {
    case "ok":
      return [readable(label), `Confidence: ${percent(confidence)}. The next likeliest:`];
    case "unsure":
      return ["Not sure", "Do not rely on these guesses. Try another photo, or ask an expert."];
    case "unknown":
      return [
        "No answer: an unfamiliar photo",
        "This is unlike the photos that the model learned from, so it cannot judge it. It may " +
          "show another plant or problem, or have another background or light.",
      ];
    default:
      return ["Could not check this file", reason];
  }
}

function show(card, answer) {
  card.dataset.status = answer.status;
  [find(".verdict", card).textContent, find(".meaning", card).textContent] = inWords(answer);
  showPicture(find(".photo", card), answer.photo);
  // Classes or a heatmap beside an unknown photo would be taken for a diagnosis.
  if (answer.status !== "ok" && answer.status !== "unsure") return;
  showPicture(find(".heatmap", card), answer.heatmap);
  const ranking = Object.entries(answer.probabilities).sort((a, b) => b[1] - a[1]);
  const first = answer.status === "ok" ? 1 : 0; // a sure answer stands in the heading
  for (const [label, probability] of ranking.slice(first, first + CLASSES_SHOWN)) {
    const row = copy("#rank");
    find(".class", row).textContent = readable(label);
    find(".percent", row).textContent = percent(probability);
    find("meter", row).value = probability;
    find(".ranking", card).append(row);
  }
}

function showPicture(figure, address) {
  if (!address) return;
  find("img", figure).src = address;
  figure.hidden = false;
}

// One photo to a request: answers appear as they come, and a bad file spoils no other.
async function ask(file) {
  const failed = (reason) => ({ status: "unreadable", reason });
  try {
    const limit = (await model).max_bytes;
    if (file.size + FORM_BYTES > limit) {
      return failed(`It is over ${limit / 1e6} MB. Save it at a smaller size.`);
    }
    const body = new FormData();
    body.append("files", file);
    const response = await fetch("predict?heatmaps=true", { method: "POST", body });
    if (response.status >= 500) return failed("The server is busy, or has failed. Try again.");
    const content = await response.json();
    return response.ok ? content[0] : failed(content.detail);
  } catch {
    return failed("It did not reach the server. Give photos, not a folder, while the server runs.");
  }
}

async function add(files) {
  const added = [...files].map((file) => ({ file, card: copy("#card") }));
  for (const { file, card } of added) find(".name", card).textContent = file.name;
  find("#cards").prepend(...added.map(({ card }) => card)); // where a phone's user is looking
  entries.push(...added);
  showProgress();
  if (working) return;
  working = true;
  for (let entry; (entry = entries.find(({ answer }) => !answer)); ) {
    entry.answer = await ask(entry.file);
    show(entry.card, entry.answer);
    showProgress();
  }
  working = false;
}

function showProgress() {
  const done = entries.filter(({ answer }) => answer).length;
  const total = `${entries.length} ${entries.length === 1 ? "file" : "files"}`;
  find("#progress").textContent = done < entries.length ? `Checked ${done} of ${total}…` : total;
  find("#download").disabled = done < entries.length;
  find("#tools").hidden = !entries.length;
}

// As `csv_text` in core/files.py, to which a test holds it: a spreadsheet runs no cell as a formula.
function csvCell(text) {
  const guarded = /^'*[=+\-@\t\r]/.test(text) ? `'${text}` : text;
  return /[",\r\n]/.test(guarded) ? `"${guarded.replaceAll('"', '""')}"` : guarded;
}

async function download() {
  const rows = entries.map(({ file, answer: { label, confidence, status } }) => [
    file.name,
    label ?? "",
    confidence?.toFixed(6) ?? "",
    status,
  ]);
  const lines = [COLUMNS, ...rows].map((row) => `${row.map(csvCell).join(",")}\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "text/csv;charset=utf-8" }));
  link.download = (await model).drawn ? "predictions-by-a-demo-model.csv" : "predictions.csv";
  link.click();
}

function describe({ classes, calibration, drawn }) {
  find("#drawn").hidden = !drawn;
  find("#calibration").textContent = calibration;
  for (const label of classes) {
    find("#classes").appendChild(document.createElement("li")).textContent = readable(label);
  }
  find("#about").hidden = false;
}

model.then(describe).catch(() => (find("#offline").hidden = false));

for (const input of [find("#choose"), find("#camera")]) {
  input.addEventListener("change", () => {
    add(input.files);
    input.value = ""; // so that the same file can be chosen again
  });
}
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault(); // or the browser would leave the page to show the photo
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") add(event.dataTransfer.files);
  });
}
find("#download").addEventListener("click", download);
find("#clear").addEventListener("click", () => {
  entries = [];
  find("#cards").replaceChildren();
  showProgress();
});

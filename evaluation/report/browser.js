// The browser of single problems. Data reaches the page only as text nodes and as the MathML
// trees that maths.py allowed; nothing is ever parsed as markup.
const PAGE_SIZE = 5;
const byId = (id) => document.getElementById(id);

async function unpack(id) {
  const bytes = Uint8Array.from(atob(byId(id).textContent), (sign) => sign.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

function element(name, className, ...children) {
  const node = Object.assign(document.createElement(name), { className });
  node.append(...children.filter(Boolean));
  return node;
}

const tag = (kind, label = kind) => element("span", `tag ${kind}`, label);
const line = (...children) => element("div", "line", ...children);
const small = (label) => element("small", "", label);

function mathml(tree) {
  if (typeof tree === "string") return tree;
  const [name, attributes, ...children] = tree;
  const node = document.createElementNS("http://www.w3.org/1998/Math/MathML", name);
  for (const [key, value] of attributes) node.setAttribute(key, value);
  node.append(...children.map(mathml));
  return node;
}

function text(details, number) {
  const node = element("div", "text");
  for (const piece of details.texts[number]) {
    // A displayed formula has a line of its own already.
    if (typeof piece !== "string") node.append(mathml(details.formulas[piece]));
    else node.append(node.lastChild?.matches?.("[display]") ? piece.replace(/^ *\n/, "") : piece);
  }
  return node;
}

function attempt(details, strategy, run) {
  const made = details.runs[strategy]?.find((one) => one.run === run);
  const title = element("h4", "", strategy);
  if (!made) return element("div", "attempt", line(title, tag("not run")));
  const grade = made.correct === null ? tag("flag", "failed, not scored") : tag(made.correct ? "right" : "wrong");
  const paraphrase = ({ type, fault, text: number }) =>
    element("div", "paraphrase", line(tag("type", type), fault && tag("flag", `fault: ${fault}`)), text(details, number));
  const reply = (number, at, all) =>
    element("div", "reply", small(all.length > 1 ? `Reply ${at + 1} of ${all.length}` : "Reply"), text(details, number));
  return element(
    "div",
    "attempt",
    line(
      title,
      grade,
      made.answer === null ? small("no answer") : text(details, made.answer),
      made.cut_off && tag("flag", "cut off"),
      made.leaked && tag("flag", "a paraphrase leaks the answer"),
    ),
    made.failure && element("div", "text", made.failure),
    ...made.paraphrases.map(paraphrase),
    ...made.replies.map(reply),
  );
}

function runs(details, strategy) {
  const names = [...new Set(["original", strategy])];
  const numbers = [...new Set(names.flatMap((name) => (details.runs[name] ?? []).map((one) => one.run)))];
  return numbers.sort((a, b) => a - b).map((run, at) => {
    const grades = names.map((name) => {
      const correct = details.runs[name]?.find((one) => one.run === run)?.correct ?? null;
      const grade = correct === null ? "unscored" : correct ? "right" : "wrong";
      return tag(grade, `${name}: ${grade}`);
    });
    const node = element("details", "run", element("summary", "", `Run ${at + 1}`, ...grades.flatMap((one) => [" ", one])));
    const fill = () => node.append(element("div", "pair", ...names.map((name) => attempt(details, name, run))));
    node.addEventListener("toggle", fill, { once: true });
    return node;
  });
}

function change(problem, strategy) {
  const gain = problem.changes[strategy];
  return gain > 0 ? "fixed" : gain < 0 ? "broken" : "unchanged";
}

async function card(problem, strategy) {
  const details = await unpack(`blob-${problem.blob}`);
  const about = [problem.subject, problem.level].filter(Boolean).join(" · ");
  return element(
    "article",
    "",
    line(element("h3", "", problem.id), strategy !== "original" && tag(change(problem, strategy)), small(about)),
    text(details, details.problem),
    ...details.choices.map((number, at) => line(small(String.fromCharCode(65 + at)), text(details, number))),
    line(small("Gold answer"), ...details.gold.flatMap((number, at) => [at > 0 && small("or"), text(details, number)])),
    ...runs(details, strategy),
  );
}

const sections = await unpack("index");
let page = 0;
let latest = 0;

async function show(wantedPage) {
  const turn = ++latest;
  const [strategy, filter] = [byId("strategy").value, byId("filter").value];
  const query = byId("search").value.trim().toLowerCase();
  const found = sections[byId("section").selectedIndex].problems.filter(
    (one) =>
      strategy in one.changes &&
      (filter === "all" || filter === change(one, strategy)) &&
      [one.id, one.subject, one.level, one.problem].join("\n").toLowerCase().includes(query),
  );
  page = Math.max(0, Math.min(wantedPage, Math.ceil(found.length / PAGE_SIZE) - 1));
  const start = page * PAGE_SIZE;
  const cards = await Promise.all(found.slice(start, start + PAGE_SIZE).map((one) => card(one, strategy)));
  if (turn !== latest) return; // the reader has asked for something else meanwhile
  byId("problems").replaceChildren(...cards);
  byId("count").textContent = found.length ? `${start + 1}–${start + cards.length} of ${found.length}` : "No problem matches";
  byId("previous").disabled = page === 0;
  byId("next").disabled = start + PAGE_SIZE >= found.length;
}

function showSection() {
  const { strategies } = sections[byId("section").selectedIndex];
  const chosen = [byId("strategy").value, strategies.find((name) => name !== "original"), "original"];
  byId("strategy").replaceChildren(...strategies.map((name) => new Option(name, name)));
  byId("strategy").value = chosen.find((name) => strategies.includes(name)) ?? strategies[0];
  show(0);
}

byId("section").append(...sections.map(({ name }) => new Option(name)));
byId("section").addEventListener("change", showSection);
for (const id of ["strategy", "filter", "search"]) byId(id).addEventListener("input", () => show(0));
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  byId(id).addEventListener("click", () => show(page + step).then(() => byId("browser").scrollIntoView()));
}
showSection();

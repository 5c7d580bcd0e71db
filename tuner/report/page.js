const MOST_SHOWN = 600;

// Only the first rows of a long table are in the page. All of them are in an attribute, as gzipped JSON.
async function rowsOf(box) {
  if (!box.dataset.rows) return [...box.querySelectorAll("tbody tr")].map(row => [...row.cells].map(cell => cell.textContent.trim()));
  const bytes = Uint8Array.from(atob(box.dataset.rows), character => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

async function enliven(box) {
  const heads = [...box.querySelectorAll("thead th")], body = box.querySelector("tbody");
  const isCode = [...body.rows[0].cells].map(cell => !!cell.querySelector("code"));
  const rows = await rowsOf(box), total = Number(box.dataset.count || rows.length);
  const filter = element("input", {type: "search", placeholder: "Filter: every word must occur", ariaLabel: "Filter"});
  const count = element("span", {role: "status"});
  box.before(element("div", {className: "controls"}, filter, count));

  function draw() {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = rows.filter(row => words.every(word => (row.text ??= row.join(" ").toLowerCase()).includes(word)));
    body.replaceChildren(...found.slice(0, MOST_SHOWN).map(row => element("tr", {}, ...row.map((text, column) =>
      element("td", {className: heads[column].className}, element(isCode[column] ? "code" : "span", {}, text))))));
    count.textContent = `${found.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`
      + (found.length > MOST_SHOWN ? `; the first ${MOST_SHOWN} are shown` : "")
      + (total > rows.length ? `; ${(total - rows.length).toLocaleString("en")} more are only in the CSV` : "");
  }

  function sort(head, column) {
    const numeric = head.className === "n", collator = new Intl.Collator("en", {numeric: true});
    const sign = (head.ariaSort ? head.ariaSort === "ascending" : numeric) ? -1 : 1;
    for (const other of heads) other.ariaSort = null;
    head.ariaSort = sign > 0 ? "ascending" : "descending";
    for (const row of rows) row.key = numeric ? parseFloat(row[column].replaceAll(",", "")) : row[column];
    rows.sort((a, b) => numeric ? isNaN(a.key) - isNaN(b.key) || sign * (a.key - b.key) || 0 : sign * collator.compare(a.key, b.key));
    draw();
  }

  filter.oninput = draw;
  heads.forEach((head, column) => Object.assign(head, {
    tabIndex: 0,
    onclick: () => sort(head, column),
    onkeydown: event => { if (event.key === "Enter") sort(head, column); },
  }));
}

const ready = Promise.all([...document.querySelectorAll(".interactive")].map(enliven));
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach(details => details.open = true));

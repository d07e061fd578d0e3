// Builds the page's elements. The service's data enters only through append(), so it stays text.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Each row is [key, ...cells]. Only cells that differ change, so a refresh takes away no focus or selection.
export function fillTable(section, rows) {
  const body = byId(section).querySelector("tbody");
  const old = new Map([...body.rows].map((row) => [row.dataset.key, row]));
  const keys = new Set(rows.map(([key]) => key));
  old.forEach((row, key) => keys.has(key) || row.remove());
  rows.forEach(([key, ...contents], position) => {
    const cells = contents.map((content) => element("td", {}, ...[content].flat()));
    const row = old.get(key) ?? element("tr", {}, ...cells);
    row.dataset.key = key;
    cells.forEach((cell, at) => cell.isEqualNode(row.cells[at]) || row.cells[at].replaceWith(cell));
    if (body.rows[position] !== row) body.insertBefore(row, body.rows[position] ?? null);
  });
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS(byId("map").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function showChip({ device, coordinates, edges, regions }) {
  const regionOf = new Map(regions.flatMap((qubits, region) => qubits.map((qubit) => [qubit, region])));
  const coloured = (made, region) => {
    if (region !== undefined) {
      made.classList.add("used");
      made.style.setProperty("--hue", region * 137.5); // the golden angle keeps neighbours' colours apart
    }
    return made;
  };
  const couplers = edges.map(([a, b]) => {
    const [[x1, y1], [x2, y2]] = [coordinates[a], coordinates[b]];
    return coloured(shape("line", { x1, y1, x2, y2 }), regionOf.get(a) === regionOf.get(b) ? regionOf.get(a) : undefined);
  });
  const qubits = coordinates.map(([x, y], qubit) => coloured(
    shape("g", { transform: `translate(${x} ${y})` }, shape("circle", { r: 0.36 }), shape("text", {}, qubit)),
    regionOf.get(qubit),
  ));
  byId("chip-title").textContent = `${device} · regions: ${regions.length} · qubits: ${regionOf.size} of ${coordinates.length}`;
  byId("map").replaceChildren(...couplers, ...qubits);
  byId("chip").showModal();
  const { x, y, width, height } = byId("map").getBBox();
  byId("map").setAttribute("viewBox", `${x - 0.2} ${y - 0.2} ${width + 0.4} ${height + 0.4}`);
}

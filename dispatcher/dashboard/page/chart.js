// A line chart of the history. Its legend has the latest values, or those under the pointer.

import { clock, element } from "./format.js";

const LEFT = 50, TOP = 8, BOTTOM = 20;
const LEAST_SPAN_MS = 60e3;

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// A round number whose half is round too.
function ceiling(highest) {
  const unit = 10 ** Math.floor(Math.log10(highest));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((factor) => factor * unit >= highest);
}

// Splits the points into runs that have a value.
function segments(points, key) {
  const all = [[]];
  for (const point of points) {
    if (point[key] == null) all.push([]);
    else all.at(-1).push(point);
  }
  return all.filter((segment) => segment.length > 0);
}

export class Chart {
  // `series` is a list of {key, label, tone}.
  constructor(section, format, series) {
    Object.assign(this, { format, series, points: [], pointer: null });
    this.svg = shape("svg", { class: "chart", role: "img", "aria-label": section.querySelector("h2").textContent });
    this.legend = element("div", "legend");
    section.append(this.svg, this.legend);
    this.svg.addEventListener("pointermove", (event) => this.point(event.clientX - this.svg.getBoundingClientRect().x));
    this.svg.addEventListener("pointerleave", () => this.point(null));
    new ResizeObserver(() => this.draw()).observe(section);
  }

  show(points) {
    this.points = points;
    this.draw();
  }

  point(pointer) {
    this.pointer = pointer;
    this.draw();
  }

  scale() {
    const { width, height } = this.svg.getBoundingClientRect();
    const end = this.points.at(-1)?.at_ms ?? Date.now();
    const start = Math.min(this.points[0]?.at_ms ?? end, end - LEAST_SPAN_MS);
    const top = ceiling(Math.max(2, ...this.series.flatMap(({ key }) => this.points.map((point) => point[key] ?? 0))));
    const x = (time) => LEFT + ((time - start) / (end - start)) * (width - LEFT - 1);
    const y = (value) => TOP + (1 - value / top) * (height - TOP - BOTTOM);
    return { start, end, top, x, y };
  }

  axes({ start, end, top, x, y }) {
    const rules = [0, top / 2, top].flatMap((value) => [
      shape("line", { class: "grid", x1: LEFT, x2: x(end), y1: y(value), y2: y(value) }),
      shape("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, value ? this.format(value) : "0"),
    ]);
    const time = (at, anchor) => shape("text", { x: x(at), y: y(0) + 16, "text-anchor": anchor }, clock(at));
    return [...rules, time(start, "start"), time(end, "end")];
  }

  lines({ x, y }) {
    return this.series.flatMap(({ key, tone }) =>
      segments(this.points, key).flatMap((segment) => {
        const path = "M" + segment.map((point) => `${x(point.at_ms)},${y(point[key])}`).join("L") + "h0";
        return [
          shape("path", { class: `area ${tone}`, d: `${path}V${y(0)}H${x(segment[0].at_ms)}Z` }),
          shape("path", { class: `line ${tone}`, d: path }),
        ];
      }),
    );
  }

  draw() {
    const scale = this.scale();
    this.svg.replaceChildren(...this.axes(scale), ...this.lines(scale));

    let chosen = this.points.at(-1);
    if (chosen && this.pointer != null) {
      const distance = (point) => Math.abs(scale.x(point.at_ms) - this.pointer);
      chosen = this.points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
      const x = scale.x(chosen.at_ms);
      const anchor = this.pointer > (LEFT + scale.x(scale.end)) / 2 ? "end" : "start";
      this.svg.append(
        shape("line", { class: "cursor", x1: x, x2: x, y1: TOP, y2: scale.y(0) }),
        shape("text", { x, dx: anchor === "end" ? -4 : 4, y: TOP + 12, "text-anchor": anchor }, clock(chosen.at_ms)),
      );
    }
    const entry = ({ key, label, tone }) => element("span", tone, label, element("b", "", this.format(chosen?.[key])));
    this.legend.replaceChildren(...this.series.map(entry));
  }
}

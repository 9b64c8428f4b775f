// Text and elements. Strings only ever become text nodes, so what users have named things stays text.

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const exact = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function amount(number) {
  if (number == null) return "–";
  return (number >= 100 && number < 10000 ? exact : short).format(number);
}

const UNITS = [["d", 86400e3], ["h", 3600e3], ["min", 60e3], ["s", 1e3], ["ms", 1]];

export function duration(ms) {
  if (ms == null || Number.isNaN(ms)) return "–";
  const [name, size] = UNITS.find(([, least]) => ms >= least) ?? UNITS.at(-1);
  const count = Math.max(ms, 0) / size;
  return `${Number(count.toFixed(count < 10 ? 1 : 0))} ${name}`;
}

export function counted(count, noun) {
  return `${amount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function clock(ms) {
  return new Date(ms).toLocaleTimeString([], { hourCycle: "h23" });
}

// What all parts of the page use: elements, figures as text, and the tab's storage.

export const byId = (id) => document.getElementById(id);

// Children that are strings become text, never markup.
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className ? {className} : {});
  made.append(...children);
  return made;
}

export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
export const whole = (number) => Math.round(number).toLocaleString("en-US");
export const rate = (number) => (number < 100 ? number.toFixed(1) : whole(number));
export const percent = (part, all) => (all ? `${(100 * part / all).toFixed(1)}%` : "–");
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds) {
  const rounded = Math.ceil(seconds);
  return rounded < 60 ? `${rounded} s` : `${Math.floor(rounded / 60)} min ${rounded % 60} s`;
}

// A bar with a segment for each of the parts, {name, amount, text}, and a legend that says the same in words.
export function shares(parts, all) {
  const bar = element("div", "bar"), legend = element("dl", "legend");
  parts.forEach(({name, amount, text}, index) => {
    if (!amount) return;
    const segment = element("i", `share-${index}`);
    segment.style.width = `${100 * amount / all}%`;
    bar.append(segment);
    legend.append(element("dt", "", element("i", `swatch share-${index}`), name), element("dd", "", text));
  });
  return [bar, legend];
}

// A browser may deny storage or find it full. Then only a reload loses the value.
export function remember(name, value) {
  try {
    sessionStorage.removeItem(`sluice-${name}`);
    sessionStorage.setItem(`sluice-${name}`, JSON.stringify(value));
  } catch {
    console.warn(`the ${name} will not outlast a reload`);
  }
}

export function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(`sluice-${name}`));
  } catch {
    return null;
  }
}

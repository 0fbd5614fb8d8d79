// DOM helpers. User-supplied text only ever becomes a text node.

export const getElement = (id) => document.getElementById(id);

/** Return a `tag` element with `properties` and `children`, which are nodes or strings. Falsy children are omitted. */
export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export const createButton = (label, onclick, properties) =>
  createElement("button", { type: "button", onclick, ...properties }, label);

/** Set the text of the element `id` unless it is unchanged, since a screen reader announces every write. */
export function setText(id, text) {
  if (getElement(id).textContent !== (text ?? "")) getElement(id).textContent = text;
}

/** Call `handler` instead of navigating when `form` is submitted. */
export function onSubmit(form, handler) {
  form.onsubmit = (event) => {
    event.preventDefault();
    handler();
  };
}

const renderedItems = new WeakMap(); // by container: a Map from each item's JSON to its node

/** Make `container` hold `createNode(item)` for each of `items`. Nodes of unchanged items stay, and keep their focus. */
export function renderList(container, items, createNode) {
  const oldNodes = renderedItems.get(container) ?? new Map();
  const newNodes = new Map();
  for (const item of items) {
    const json = JSON.stringify(item);
    newNodes.set(json, oldNodes.get(json) ?? createNode(item));
  }
  renderedItems.set(container, newNodes);
  for (const [json, node] of oldNodes) if (!newNodes.has(json)) node.remove();
  [...newNodes.values()].forEach((node, index) => {
    if (container.children[index] !== node) container.insertBefore(node, container.children[index] ?? null);
  });
}

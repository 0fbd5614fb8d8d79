const figures = JSON.parse(document.getElementById("figures").textContent);
const containers = [...document.querySelectorAll(".figure")];
const LEGEND_ROW_PIXELS = 30;
const MAX_LEGEND_ENTRY_PIXELS = 80;
// The size in pixels at which a figure is rendered for print, before CSS scales it to its column. Two fit on a page.
const PRINT_SIZE = { width: 480, height: 520 };
const MIN_HEIGHT_RATIO = 0.6; // the least fraction of its natural height that a printed figure keeps

// Drive Plotly's slider `steps` in `container` from a native range input, as Plotly's slider has no keyboard support.
function addSlider(container, steps) {
  const slider = container.parentElement.querySelector(".slider");
  const [input, output] = ["input", "output"].map((tag) => slider.querySelector(tag));
  const stepHours = Number(steps[1].label);
  const getStep = () => steps[Math.round(input.value / stepHours)];
  const updateLabel = () => (output.value = input.ariaValueText = `Hour ${getStep().label}`);
  Object.assign(input, { step: stepHours, max: stepHours * (steps.length - 1) });
  input.value = input.max;
  updateLabel();
  input.addEventListener("input", () => updateLabel() && Plotly.update(container, ...getStep().args));
  slider.hidden = false;
}

// Enable dragging in `container` only while it is zoomed in, so that touch otherwise scrolls the page.
function panWhenZoomed(container) {
  const getSpan = () => container.layout.xaxis.range[1] - container.layout.xaxis.range[0];
  const fullSpan = getSpan();
  container.on("plotly_relayout", () => {
    const dragmode = getSpan() < 0.99 * fullSpan && "pan";
    if (dragmode !== container.layout.dragmode) Plotly.relayout(container, { dragmode });
  });
}

function createPlot(container, { data, layout: { sliders, dragmode, ...layout } }, size) {
  const buttons = dragmode ? [["zoomIn2d", "zoomOut2d", "resetScale2d"]] : undefined;
  const config = { displayModeBar: Boolean(buttons), modeBarButtons: buttons, displaylogo: false, showTips: false };
  Plotly.newPlot(container, data, { ...structuredClone(layout), ...size, dragmode: false }, config);
  if (dragmode) panWhenZoomed(container);
  if (sliders) addSlider(container, sliders[0].steps);
}

// Size the plot in `container` to `width` and `maxHeight`. Resizing keeps the slider, zoom and legend state.
function fitPlot(container, width, maxHeight = Infinity) {
  if (!width || width === container.layout?.width) return;
  const figure = figures[containers.indexOf(container)];
  const { data, layout } = figure;
  // max_excess_height is the number of pixels by which a polar plot or a map may be taller than wide.
  const baseHeight = Math.min(layout.height, width + (layout.meta?.max_excess_height ?? Infinity));
  // The legend's height is known only after rendering, so the first pass reserves an upper bound for it.
  const legendCount = layout.showlegend === false ? 0 : data.filter((trace) => trace.showlegend !== false).length;
  const initialSize = { width, height: baseHeight + MAX_LEGEND_ENTRY_PIXELS * Math.max(legendCount - 1, 0) };
  try {
    container.layout ? Plotly.relayout(container, initialSize) : createPlot(container, figure, initialSize);
    const legendBox = container.querySelector(".legend .bg")?.getBBox();
    const legendHeight = Math.max((legendBox?.height ?? 0) - LEGEND_ROW_PIXELS, 0);
    const minHeight = baseHeight * (layout.meta?.min_height_ratio ?? MIN_HEIGHT_RATIO);
    const height = legendHeight + Math.max(Math.min(baseHeight, maxHeight - legendHeight), minHeight);
    if (height !== initialSize.height) Plotly.relayout(container, { height });
    // The aspect ratio and viewBox let the style sheet scale the figure to any paper size.
    container.style.setProperty("--aspect-ratio", width / height);
    for (const layer of container.querySelectorAll(".main-svg")) {
      layer.setAttribute("viewBox", `0 0 ${width} ${height}`);
    }
  } catch (error) {
    reportError(error); // the other figures are still drawn
  }
}

async function fitToScreen() {
  for (const container of containers) {
    fitPlot(container, container.clientWidth);
    await new Promise((resolve) => setTimeout(resolve));
  }
  document.body.dataset.drawn = document.body.clientWidth;
}

let resizeTimer;
function scheduleResize() {
  clearTimeout(resizeTimer);
  resizeTimer = setTimeout(fitToScreen, 300);
}

addEventListener("resize", scheduleResize);
addEventListener("afterprint", scheduleResize);
addEventListener("beforeprint", () => {
  for (const container of containers) {
    fitPlot(container, PRINT_SIZE.width * (container.closest(".half-width") ? 1 : 2), PRINT_SIZE.height);
  }
});
fitToScreen();

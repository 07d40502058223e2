// What stands above and below every view: the counts, the progress and the estimated error.

import { sendChange } from "./client.js";
import { byId } from "./dom.js";

// The curve keeps a margin within its view box of 200 by 80.
const CURVE_WIDTH = 200;
const CURVE_HEIGHT = 76;
const CURVE_BOTTOM = 78;

export function showStatus({ state }) {
  const labels = state.labels.toLocaleString();
  const rows = state.rows.toLocaleString();
  byId("count").textContent = `${labels} of ${rows} labeled`;
  showProgress(state.progress);
  byId("verdict").textContent = state.verdict || textWithoutVerdict(state);
  byId("acceptance").textContent = state.acceptance;
  byId("precision").value = state.precision;
  drawCurve(state.history);
}

function textWithoutVerdict(state) {
  return state.training ? "Training…" : "The error is estimated once there are a few labels.";
}

function showProgress(progress) {
  byId("progress").hidden = !progress;
  if (progress) {
    const [caption, bar] = byId("progress").children;
    caption.textContent = progress.task;
    bar.max = progress.total;
    bar.value = progress.done;
  }
}

function drawCurve(history) {
  byId("curve").toggleAttribute("hidden", history.length < 2);
  const highest = Math.max(...history.map((estimate) => estimate.high));
  const spacing = CURVE_WIDTH / Math.max(history.length - 1, 1);

  function points(key) {
    return history.map((estimate, index) => {
      const y = CURVE_BOTTOM - (CURVE_HEIGHT * estimate[key]) / highest;
      return `${spacing * index},${y}`;
    });
  }

  const [band, line] = byId("curve").children;
  const outline = [...points("low"), ...points("high").reverse()];
  band.setAttribute("points", outline.join(" "));
  line.setAttribute("points", points("error").join(" "));
}

byId("precision").addEventListener("change", () => {
  sendChange("precision", { precision: Number(byId("precision").value) });
});

// The page of `wcp label`. It turns between three views, each of which has its own file.

import { openAsk } from "./ask.js";
import { keepPolling, subscribe } from "./client.js";
import { byId } from "./dom.js";
import { openFinish } from "./finish.js";
import { openReview } from "./review.js";
import { showStatus } from "./status.js";

const OPEN_VIEW = { label: openAsk, review: openReview, finish: openFinish };
const tabs = document.querySelectorAll("[data-view]");

function turnTo(view) {
  for (const tab of tabs) {
    const isCurrent = tab.dataset.view === view;
    tab.ariaCurrent = isCurrent;
    byId(tab.dataset.view).hidden = !isCurrent;
  }
  OPEN_VIEW[view]();
}

for (const tab of tabs) {
  tab.addEventListener("click", () => turnTo(tab.dataset.view));
}
subscribe(showStatus);
turnTo("label");
keepPolling();

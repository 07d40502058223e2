// The Finish view: where to write the labeled copy.

import { request, sendChange } from "./client.js";
import { byId } from "./dom.js";

async function write() {
  byId("done").textContent = "Training and writing…";
  const reply = await sendChange("finish", {
    out: byId("out").value,
    unchecked: byId("unchecked").checked,
  });
  byId("done").textContent = reply?.done ?? "";
}

export async function openFinish() {
  byId("out").focus();
  const proposal = await request("finish");
  byId("out").value = proposal.out;
  byId("risk").hidden = proposal.promised;
}

byId("write").addEventListener("click", write);

// The nodes that a consolidation frees and keeps. It shares one script element with page.js.
/* exported buildSavingsTiles, buildKeptNodeList */
"use strict";

/** @param {Run} run */
function buildSavingsTiles({ savings: { nodes, cores, memoryGib, monthlyCost } }) {
  const cost = monthlyCost === null ? "" : `, $${format(Math.round(monthlyCost))} a month`;
  const note = `${format(cores)} cores, ${format(memoryGib)} GiB${cost}`;
  return nodes ? [tile("Nodes freed", "Emptied nodes, for an autoscaler to remove", [format(nodes)], note)] : [];
}

/** @param {Run} run */
function buildKeptNodeList({ keptNodes }) {
  const items = keptNodes.map(({ node, reason, pods }) => {
    const causes = pods.map((it) => `${it.namespace}/${it.pod}: ${it.reason}${it.remedy ? ` (${it.remedy})` : ""}`);
    return html("li", {}, [html("b", {}, [`${node}: `]), causes.join("; ") || reason]);
  });
  const title = html("summary", {}, [`${count(items.length, "node")} kept in use`]);
  return items.length ? [html("details", {}, [title, html("ul", {}, items)])] : [];
}

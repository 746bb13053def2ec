// Builds the next commands from the ticked candidates. One detection may be a candidate for several queries.
const boxes = [...document.querySelectorAll("input[type=checkbox]")];
const store = ` --store ${document.body.dataset.store}`;

function rebuild() {
  const ids = [...new Set(boxes.filter((box) => box.checked).map((box) => `--id ${Number(box.value)}`))];
  document.getElementById("ticked").textContent = `${ids.length} ticked`;
  document.getElementById("search").value = ids.length ? `abos search ${ids.join(" ")} --combine${store}` : "";
  document.getElementById("export").value = ids.length ? `abos export ${ids.join(" ")} --out hand-over${store}` : "";
}

for (const box of boxes) {
  box.addEventListener("change", () => {
    for (const twin of boxes) if (twin.value === box.value) twin.checked = box.checked;
    rebuild();
  });
}
for (const field of document.querySelectorAll("footer input")) field.addEventListener("focus", () => field.select());
addEventListener("pageshow", rebuild);

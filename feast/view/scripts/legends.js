// The legends, whose check boxes hide categories. They apply together, whichever colouring is chosen.

const legends = [...document.querySelectorAll("[data-legend]")];
const boxesOf = (legend) => [...legend.querySelectorAll("input")];
const hidesSome = (legend) => boxesOf(legend).some((box) => !box.checked);

function watchLegends(changed) {
  for (const legend of legends) {
    legend.onchange = changed;
    for (const button of legend.querySelectorAll("button")) {
      button.onclick = () => {
        const only = button.parentElement.querySelector("input"); // none beside "Show all"
        for (const box of boxesOf(legend)) box.checked = !only || box === only;
        changed();
      };
    }
  }
}

// A legend that hides points stays in view, so that it is plain why they are gone.
function showLegends(colouring) {
  for (const legend of legends) {
    const current = legend.dataset.legend === colouring;
    legend.hidden = !current && !hidesSome(legend);
    legend.classList.toggle("other", !current);
  }
}

// 1 for each point that neither a legend nor the cut hides.
function shownPoints(cloud, cut) {
  const shown = new Uint8Array(cloud.count);
  for (let row = 0; row < cloud.count; row++) shown[row] = cloud.xyz[3 * row + 2] <= cut;
  for (const legend of legends.filter(hidesSome)) {
    const checked = boxesOf(legend).map((box) => box.checked);
    const { places } = cloud.categories[legend.dataset.legend];
    for (let row = 0; row < cloud.count; row++) shown[row] &= checked[places[row]];
  }
  return shown;
}

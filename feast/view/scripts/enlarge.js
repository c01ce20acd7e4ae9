// A figure's picture over the whole page, to zoom and move.

const enlarge = (() => {
  const MOST_ZOOM = 64;
  const dialog = document.getElementById("enlarged");
  const stage = document.getElementById("stage");
  let box, fittedWidth;

  function place() {
    for (const [side, pixels] of Object.entries(box)) stage.firstChild.style[side] = `${pixels}px`;
    stage.style.setProperty("--zoom", box.width / fittedWidth); // for a page's own styles
  }

  function open(picture) {
    const shape = picture.getBoundingClientRect();
    const captions = [...picture.closest("figure").children].filter((part) => part !== picture);
    dialog.querySelector("header div").replaceChildren(...captions.map((part) => part.cloneNode(true)));
    stage.replaceChildren(picture.cloneNode(true));
    dialog.showModal();
    const scale = Math.min(stage.clientWidth / shape.width, stage.clientHeight / shape.height);
    const [width, height] = [scale * shape.width, scale * shape.height];
    box = { width, height, left: (stage.clientWidth - width) / 2, top: (stage.clientHeight - height) / 2 };
    fittedWidth = width;
    place();
  }

  function zoom(event) {
    event.preventDefault();
    const wanted = box.width * Math.exp(Math.max(-0.4, Math.min(0.4, -event.deltaY / 300)));
    const factor = Math.max(fittedWidth, Math.min(MOST_ZOOM * fittedWidth, wanted)) / box.width;
    box = {
      width: factor * box.width,
      height: factor * box.height,
      left: event.offsetX + factor * (box.left - event.offsetX),
      top: event.offsetY + factor * (box.top - event.offsetY),
    };
    place();
  }

  stage.addEventListener("wheel", zoom, { passive: false });
  stage.onpointerdown = (event) => stage.setPointerCapture(event.pointerId);
  stage.onpointermove = ({ buttons, movementX, movementY }) => {
    if (!buttons) return;
    box.left += movementX;
    box.top += movementY;
    place();
  };
  dialog.querySelector("button").onclick = () => dialog.close();
  for (const picture of document.querySelectorAll(".picture")) {
    picture.onclick = () => open(picture);
    picture.onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault(); // or the same key would press Close
      open(picture);
    };
  }
  return open;
})();

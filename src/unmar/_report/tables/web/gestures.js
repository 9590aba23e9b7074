// What a mouse, a finger and the keys do in a chart. `viewer` carries it out.

const LEAST_DRAG = 5; // pixels: anything shorter is a click or a tap

function followPointer(chart, viewer) {
  const { plot } = chart;
  let drag = null;

  function position(event) {
    const box = plot.over.getBoundingClientRect();
    return [clamp(event.clientX - box.left, 0, box.width), event.clientY - box.top];
  }
  const select = (from, to) =>
    plot.setSelect({
      left: Math.min(from, to),
      width: Math.abs(to - from),
      top: 0,
      height: plot.over.clientHeight,
    });

  plot.over.onpointerdown = event => {
    if (event.button !== 0) return;
    plot.over.setPointerCapture(event.pointerId);
    const mode = event.shiftKey ? "pan" : document.querySelector("[name=drag]:checked").value;
    drag = { mode, from: position(event)[0], view: chart.view, moved: false };
    viewer.pointAt(chart, chart.nearest(...position(event)));
  };
  plot.over.onpointermove = event => {
    const [left, top] = position(event);
    if (drag && (drag.moved || Math.abs(left - drag.from) > LEAST_DRAG)) {
      if (drag.mode === "pan")
        viewer.pan((drag.from - left) / plot.over.clientWidth, drag.view, !drag.moved);
      else select(drag.from, left);
      drag.moved = true;
    }
    viewer.pointAt(chart, chart.nearest(left, top));
  };
  plot.over.onpointerup = event => {
    if (drag?.moved && drag.mode !== "pan") {
      const ends = [drag.from, position(event)[0]].sort((a, b) => a - b);
      const [left, right] = ends.map(pixel => plot.posToVal(pixel, "x"));
      if (drag.mode === "zoom") viewer.go({ left, right });
      else viewer.mark(chart.points, left, right);
    }
    plot.over.onpointercancel();
  };
  plot.over.onpointercancel = () => {
    drag = null;
    select(0, 0);
  };
  // A finger leaves as it lifts, and what it tapped should still be read.
  plot.over.onpointerleave = event => event.pointerType === "mouse" && viewer.pointAt(chart, null);

  let lastTurn = -Infinity;
  plot.over.onwheel = event => {
    if (!event.ctrlKey && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
    event.preventDefault();
    const isNew = event.timeStamp - lastTurn > 500; // Back undoes a whole sweep of the wheel
    lastTurn = event.timeStamp;
    const factor = Math.exp(clamp(event.deltaY, -30, 30) / 100);
    if (event.ctrlKey) viewer.zoom(factor, plot.posToVal(position(event)[0], "x"), isNew);
    else viewer.pan(event.deltaX / plot.over.clientWidth, chart.view, isNew);
  };
}

function followKeys(chart, viewer) {
  let anchor = null;

  function step(by, marking) {
    const { points, view, selected } = chart;
    const opening = placeOf(
      points.x,
      selected ? clamp(axis.xOf(selected.start), view.left, view.right) : view.left,
    );
    const from = Math.min(chart.pointed ?? opening, points.x.length - 1);
    const to = chart.pointed === null ? from : clamp(from + by, 0, points.x.length - 1);
    anchor = marking ? (chart.pointed === null ? from : (anchor ?? from)) : null;
    if (!chart.isInView(to))
      viewer.pan((points.x[to] - (view.left + view.right) / 2) / (view.right - view.left));
    if (marking)
      viewer.mark(points, points.x[Math.min(anchor, to)], points.x[Math.max(anchor, to)]);
    viewer.pointAt(chart, to);
  }

  chart.frame.onkeydown = event => {
    const zoom = factor => () => viewer.zoom(factor, chart.points.x[chart.pointed]);
    const action = {
      ArrowLeft: () => step(-1, event.shiftKey),
      ArrowRight: () => step(1, event.shiftKey),
      PageUp: () => viewer.pan(-0.5),
      PageDown: () => viewer.pan(0.5),
      "+": zoom(0.5),
      "=": zoom(0.5),
      "-": zoom(2),
      Home: () => viewer.showAll(),
      Backspace: () => viewer.back(),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };
}

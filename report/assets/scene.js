"use strict";

function decode(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; ++i) bytes[i] = characters.charCodeAt(i);
  return bytes;
}

// Draws the scene before and after, in an orthographic view that the two panels share.
(function () {
  const POINT = 4, LINE = 7, CAMERA = 6, REJECTED = -2;
  const STOPS = [[70, 140, 255], [80, 220, 200], [250, 220, 90], [255, 110, 60]];
  const SHADES = 24;

  const panels = Array.from(document.querySelectorAll(".scene"), (canvas) => {
    const read = (name) => new Float32Array(decode(canvas.dataset[name]).buffer);
    return {
      canvas, points: read("points"), lines: read("lines"), cameras: read("cameras"),
      frusta: read("frusta"), colours: decode(canvas.dataset.colours),
    };
  });
  if (panels.length === 0) return;

  const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
  const mix = (s, a, t, b) => a.map((value, k) => s * value + t * b[k]);
  const cross = (a, b) => [0, 1, 2].map((k) =>
    a[(k + 1) % 3] * b[(k + 2) % 3] - a[(k + 2) % 3] * b[(k + 1) % 3]);

  function quantile(values, share) {
    const sorted = Float64Array.from(values).sort();
    return sorted[Math.round(share * (sorted.length - 1))];
  }

  // About a thousand of the records of an array, each as its numbers [first, first + count).
  function sample(array, width, first, count) {
    const step = width * Math.ceil(array.length / width / 1000), records = [];
    for (let i = first; i < array.length; i += step) {
      const record = Array.from(array.subarray(i, i + count));
      if (record.every(Number.isFinite)) records.push(record);
    }
    return records;
  }

  // What the first view should hold. A few points are usually very far away.
  function landmarks(panel) {
    const points = sample(panel.points, POINT, 0, 3);
    const reach = 2 * quantile(points.map((p) => dot(p, p)), 0.8);
    return points.filter((p) => dot(p, p) <= reach).concat(
      sample(panel.lines, LINE, 0, 3), sample(panel.lines, LINE, 3, 3),
      sample(panel.cameras, CAMERA, 0, 3));
  }

  // Looks down on a planar scene, and otherwise obliquely on the plane of widest spread.
  function firstAxes(places) {
    if (places.every((p) => p[2] === places[0][2])) return [[1, 0, 0], [0, 1, 0]];
    const mean = places.reduce((sum, p) => mix(1, sum, 1 / places.length, p), [0, 0, 0]);
    const offsets = places.map((p) => mix(1, p, -1, mean));
    const widest = (start, across) => {
      let axis = start;
      for (let turn = 0; turn < 30; ++turn) {
        let next = offsets.reduce((sum, p) => mix(1, sum, dot(p, axis), p), [0, 0, 0]);
        next = mix(1 / (Math.hypot(...next) || 1), next, 0.01, start);
        next = mix(1, next, -dot(next, across), across);
        axis = next.map((value) => value / Math.hypot(...next));
      }
      return axis;
    };
    const right = widest([0.8, 0.5, 0.33], [0, 0, 0]), ahead = widest([-0.4, 0.7, 0.59], right);
    return [right, mix(0.85, ahead, Math.sqrt(1 - 0.85 ** 2), cross(right, ahead))];
  }

  // Finds each panel's centre and size. Panels of much the same size share a scale.
  function frame(right, up) {
    for (const panel of panels) {
      const ranges = [right, up, cross(right, up)].map((axis) => {
        const along = panel.places.map((p) => dot(p, axis));
        return { axis, low: quantile(along, 0.002) || 0, high: quantile(along, 0.998) || 0 };
      });
      panel.centre = ranges.reduce((sum, r) => mix(1, sum, (r.low + r.high) / 2, r.axis), [0, 0, 0]);
      const aspect = panel.canvas.clientWidth / panel.canvas.clientHeight || 1;
      panel.span = Math.max((ranges[0].high - ranges[0].low) / aspect, ranges[1].high - ranges[1].low) || 1;
    }
    const widest = Math.max(...panels.map((panel) => panel.span));
    for (const panel of panels) if (panel.span > widest / 1.5) panel.span = widest;
  }

  const errors = panels.flatMap((panel) =>
    sample(panel.points, POINT, 3, 1).concat(sample(panel.lines, LINE, 6, 1)).flat())
    .filter((error) => error > 0);
  const highest = quantile(errors, 0.97) || 1;
  const lowest = Math.min(Math.max(quantile(errors, 0.1) || 0, highest / 1e4), highest / 2);
  const colours = Array.from({ length: SHADES }, (_, shade) => {
    const place = (shade / SHADES) * (STOPS.length - 1), stop = Math.floor(place);
    return `rgb(${mix(stop + 1 - place, STOPS[stop], place - stop, STOPS[stop + 1]).map(Math.round)})`;
  }).concat("#8fb4f0", "rgba(255, 70, 130, 0.3)");

  function shadeOf(error) {
    if (error < 0) return error === REJECTED ? SHADES + 1 : SHADES;
    const share = Math.log(error / lowest) / Math.log(highest / lowest);
    return share < 1 ? Math.max(0, Math.floor(share * SHADES)) : SHADES - 1;
  }

  // The offsets of an array's records, by the shade of their last number.
  function byShade(array, width) {
    const groups = colours.map(() => []);
    for (let i = 0; i < array.length; i += width) groups[shadeOf(array[i + width - 1])].push(i);
    return groups;
  }

  // The offsets of the points, by their colour with four bits for each channel.
  function byColour(panel) {
    const groups = new Map();
    for (let k = 0; 3 * k < panel.colours.length; ++k) {
      const [red, green, blue] = panel.colours.subarray(3 * k, 3 * k + 3).map((c) => c | 15);
      const colour = `rgb(${red},${green},${blue})`;
      if (!groups.has(colour)) groups.set(colour, []);
      groups.get(colour).push(POINT * k);
    }
    return groups;
  }

  let view;
  const trueColours = document.getElementById("true");

  function drawScaleBar(pen, scale, height) {
    const length = 10 ** Math.floor(Math.log10(120 / scale));
    pen.fillStyle = "#aab4c4";
    pen.font = "11px sans-serif";
    pen.fillRect(12, height - 14, length * scale, 2);
    pen.fillText(String(Number(length.toPrecision(1))), 12, height - 19);
  }

  function draw(panel) {
    const { canvas, points, lines, cameras, frusta } = panel;
    const width = canvas.clientWidth, height = canvas.clientHeight;
    if (width === 0) return;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const scale = (0.9 * view.zoom * height) / panel.span;
    const along = (axis, factor, offset) => (array, i) =>
      offset + factor * (axis[0] * array[i] + axis[1] * array[i + 1] + axis[2] * array[i + 2]);
    const x = along(view.right, scale, width / 2 + view.x - scale * dot(panel.centre, view.right));
    const y = along(view.up, -scale, height / 2 + view.y + scale * dot(panel.centre, view.up));

    const size = points.length > 20000 * POINT ? 1 : points.length > 2000 * POINT ? 1.5 : 2.5;
    const groups = trueColours?.checked
      ? panel.colourGroups : colours.map((colour, shade) => [colour, panel.pointGroups[shade]]);
    for (const [colour, group] of groups) {
      pen.fillStyle = colour;
      for (const i of group) pen.fillRect(x(points, i), y(points, i), size, size);
    }
    colours.forEach((colour, shade) => {
      pen.strokeStyle = colour;
      for (const i of panel.lineGroups[shade]) {
        pen.beginPath();
        pen.moveTo(x(lines, i), y(lines, i));
        pen.lineTo(x(lines, i + 3), y(lines, i + 3));
        pen.stroke();
      }
    });
    // A frustum is smaller where there are many, and grows with the zoom up to a limit.
    const depth = Math.min(40, view.zoom * Math.min(16, 130 / Math.sqrt(cameras.length / CAMERA)));
    const dx = along(view.right, depth, 0), dy = along(view.up, -depth, 0);
    pen.fillStyle = "#fff";
    pen.strokeStyle = "rgba(255, 255, 255, 0.45)";
    for (let i = 0; i < cameras.length; i += CAMERA) {
      const u = x(cameras, i), v = y(cameras, i);
      const corners = [[-1, -1], [1, -1], [1, 1], [-1, 1]].map(([a, b]) => [
        u + dx(cameras, i + 3) + a * dx(frusta, i) + b * dx(frusta, i + 3),
        v + dy(cameras, i + 3) + a * dy(frusta, i) + b * dy(frusta, i + 3)]);
      pen.fillRect(u - 1, v - 1, 2, 2);
      pen.beginPath();
      corners.forEach((corner, k) => {
        pen.moveTo(u, v);
        pen.lineTo(...corner);
        pen.lineTo(...corners[(k + 1) % 4]);
      });
      pen.stroke();
    }
    drawScaleBar(pen, scale, height);
  }

  let pending = false;
  function redraw() {
    if (pending) return;
    pending = true;
    requestAnimationFrame(() => {
      pending = false;
      panels.forEach(draw);
    });
  }

  function reset() {
    const [right, up] = firstAxes(panels[panels.length - 1].places);
    view = { right, up, zoom: 1, x: 0, y: 0 };
    frame(right, up);
    panels.forEach(draw);
  }

  function drag(event) {
    if (event.buttons === 0) return;
    if (event.shiftKey) {
      view.x += event.movementX;
      view.y += event.movementY;
    } else {
      const turn = (axis, towards, angle) => mix(Math.cos(angle), axis, Math.sin(angle), towards);
      view.right = turn(view.right, cross(view.right, view.up), event.movementX / 150);
      view.up = turn(view.up, cross(view.right, view.up), -event.movementY / 150);
    }
    redraw();
  }

  // A plain wheel is left to scroll the page.
  function zoom(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const factor = event.deltaY < 0 ? 1.15 : 1 / 1.15;
    view.zoom *= factor;
    view.x *= factor;
    view.y *= factor;
    redraw();
  }

  for (const panel of panels) {
    panel.places = landmarks(panel);
    panel.pointGroups = byShade(panel.points, POINT);
    panel.colourGroups = byColour(panel);
    panel.lineGroups = byShade(panel.lines, LINE);
    panel.canvas.onpointerdown = (event) => panel.canvas.setPointerCapture(event.pointerId);
    panel.canvas.onpointermove = drag;
    panel.canvas.onwheel = zoom;
    panel.canvas.ondblclick = reset;
  }
  const legend = document.getElementById("legend"), ramp = document.createElement("i");
  ramp.style.background = `linear-gradient(to right, ${colours.slice(0, SHADES)})`;
  legend.append(Number(lowest.toPrecision(2)), ramp, Number(highest.toPrecision(2)));
  const showLegend = () => (legend.hidden = errors.length === 0 || Boolean(trueColours?.checked));
  showLegend();
  trueColours?.addEventListener("change", () => {
    showLegend();
    redraw();
  });
  reset();
  // A notebook may load the page before it gives it any room.
  let shownWidth = panels[0].canvas.clientWidth;
  new ResizeObserver(() => {
    if (shownWidth === panels[0].canvas.clientWidth) return;
    shownWidth = panels[0].canvas.clientWidth;
    frame(view.right, view.up);
    panels.forEach(draw);
  }).observe(panels[0].canvas);
})();


// Shows the picture of a stack that its slider selects.
for (const canvas of document.querySelectorAll(".stack")) {
  const samples = decode(canvas.dataset.samples), channels = Number(canvas.dataset.channels);
  const slider = canvas.parentNode.querySelector("input");
  const labels = canvas.parentNode.querySelectorAll("span");
  const pixels = canvas.width * canvas.height;

  const show = () => {
    const index = slider ? Number(slider.value) : 0;
    const image = new ImageData(canvas.width, canvas.height);
    image.data.fill(255);
    for (let pixel = 0; pixel < pixels; ++pixel) {
      const first = (index * pixels + pixel) * channels;
      for (let k = 0; k < 3; ++k) image.data[4 * pixel + k] = samples[first + (k % channels)];
    }
    canvas.getContext("2d").putImageData(image, 0, 0);
    labels.forEach((label, k) => { label.hidden = k !== index; });
  };
  if (slider) slider.oninput = show;
  show();
}

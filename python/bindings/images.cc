// Images are arrays [plane][row][column], on the host or on a GPU.
#include "piazzi/problems/deconvolution/dct.h"
#include "piazzi/problems/deconvolution/deconvolve.h"
#include "piazzi/problems/image_files/image.h"
#include "problems/deconvolution/names.h"
#include "python/bindings/module.h"
#include "python/bindings/running.h"
#include "report/imaging/pictures.h"

namespace piazzi::python {
namespace {

using internal::ThrowIfError;

imaging::ImageSize SizeOf(const Borrowed<const float>& image) {
  const auto extent = [&](size_t axis) { return static_cast<int>(image.shape(axis)); };
  return {extent(2), extent(1), extent(0)};
}

imaging::Location ReadLocation(Keywords& keywords, bool on_gpu) {
  imaging::Location location;
  location.arrays_on_gpu = on_gpu;
  keywords.Read("device", location.device);
  return location;
}

imaging::PointSpread ReadSpread(Keywords& keywords) {
  imaging::PointSpread spread;
  keywords.Read("sigma", spread.sigma);
  keywords.Read("gaussian", spread.method);
  keywords.Read("edge", spread.edge);
  if (const nb::object given = keywords.Get("psf"); !given.is_none()) {
    const Borrowed<const float> values(given);
    spread.height = static_cast<int>(values.shape(0));
    spread.width = static_cast<int>(values.shape(1));
    spread.values = values.ToVector();
  }
  return spread;
}

void Blur(nb::handle source, nb::handle target, nb::dict given) {
  const Borrowed<const float> image(source);
  const Borrowed<float> blurred(target);
  Keywords keywords(given);
  const imaging::PointSpread spread = ReadSpread(keywords);
  const imaging::Location location = ReadLocation(keywords, image.on_gpu());
  bool transposed = false;
  keywords.Read("transposed", transposed);
  Lease lease(keywords);
  keywords.Finish();
  const auto apply = transposed ? imaging::BlurTransposed : imaging::Blur;
  WithoutGil([&] {
    ThrowIfError(apply(spread, SizeOf(image), image, blurred, location, lease.context()));
  });
}

double EstimateSigma(nb::handle source, nb::dict given) {
  const Borrowed<const float> image(source);
  Keywords keywords(given);
  const imaging::Location location = ReadLocation(keywords, image.on_gpu());
  Lease lease(keywords);
  keywords.Finish();
  double sigma = 0;
  WithoutGil(
      [&] { sigma = *imaging::EstimateSigma(SizeOf(image), image, location, lease.context()); });
  return sigma;
}

// Returns the summary, the noise, its gain, the number of unusable pixels and the point-spread
// function as it was used.
nb::tuple Deconvolve(nb::handle source, nb::handle target, nb::dict given, nb::handle watcher) {
  const Borrowed<const float> observed(source);
  const Borrowed<float> restored(target);
  Keywords keywords(given);
  const imaging::PointSpread spread = ReadSpread(keywords);
  const imaging::Location location = ReadLocation(keywords, observed.on_gpu());
  imaging::DeconvolveOptions options;
  keywords.Read("method", options.method);
  keywords.Read("max_iterations", options.max_iterations);
  keywords.Read("damping", options.damping);
  keywords.Read("penalty", options.penalty);
  keywords.Read("regularization", options.regularization);
  keywords.Read("noise", options.noise);
  keywords.Read("allow_negative", options.allow_negative);
  keywords.Read("keep_psf_background", options.keep_psf_background);
  keywords.Read("time_limit_seconds", options.time_limit_seconds);
  Lease lease(keywords);
  keywords.Finish();
  Monitor monitor(watcher);
  monitor.Attach(options);
  imaging::Deconvolution result;
  monitor.Run([&] {
    result = *imaging::Deconvolve(spread, SizeOf(observed), observed, restored, options, location,
                                  lease.context());
  });
  return nb::make_tuple(ToPython(result.summary), result.noise, result.gain, result.unusable_pixels,
                        ToNumpy(std::move(result.psf)));
}

void DescribeImage(report::Page& page, nb::handle before, nb::handle after, nb::dict given) {
  const Borrowed<const float> observed(before), restored(after);
  Keywords keywords(given);
  const imaging::PointSpread spread = ReadSpread(keywords);
  Context context;
  WithoutGil([&] {
    report::AddDeconvolution(spread, SizeOf(observed), observed, restored, context, page);
  });
}

// The arrays are [outer][the axis][inner].
template <typename T>
void Dct(nb::handle source, nb::handle target, nb::dict given) {
  const Borrowed<const T> input(source);
  const Borrowed<T> output(target);
  Keywords keywords(given);
  imaging::DctOptions options;
  options.axis = 1;
  options.outputs = output.shape(1);
  keywords.Read("type", options.type);
  keywords.Read("normalize", options.normalize);
  keywords.Read("lifter", options.lifter);
  const imaging::Location location = ReadLocation(keywords, input.on_gpu());
  Lease lease(keywords);
  keywords.Finish();
  const std::vector<int64_t> shape = {input.shape(0), input.shape(1), input.shape(2)};
  WithoutGil([&] {
    ThrowIfError(
        imaging::Dct(shape, input.span(), output.span(), options, location, lease.context()));
  });
}

nb::object ReadImageFile(nb::handle path) {
  const std::string name = ToBytes(path);
  Image image;
  WithoutGil([&] { image = *ReadImage(name); });
  nb::list shape;
  for (const int64_t extent : image.shape) shape.append(extent);
  return ToNumpy(std::move(image.values)).attr("reshape")(shape);
}

}  // namespace

void BindImages(nb::module_& module) {
  module.def("blur", Blur);
  module.def("estimate_sigma", EstimateSigma);
  module.def("deconvolve", Deconvolve);
  module.def("describe_image", DescribeImage);
  module.def("dct_float32", Dct<float>);
  module.def("dct_float64", Dct<double>);
  module.def("read_image", ReadImageFile);
}

}  // namespace piazzi::python

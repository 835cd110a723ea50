#include "piazzi/problems/deconvolution/deconvolve.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <memory>

#include "cli/commands.h"
#include "cli/job.h"
#include "problems/deconvolution/names.h"
#include "problems/deconvolution/picture.h"
#include "problems/image_files/hdf5_file.h"
#include "report/imaging/pictures.h"

namespace piazzi::cli {
namespace {

using imaging::Method;

constexpr const char* kChannels[] = {"grey", "grey and alpha", "RGB", "RGBA"};
constexpr const char* kDepths[] = {"8-bit", "16-bit", "float"};

class DeconvolveRequest {
 public:
  std::vector<Flag> Flags();

  Status Run() {
    PIAZZI_RETURN_IF_ERROR(CheckFlags());
    Job job(settings_);
    Image image = Read(job);
    const imaging::ImageSize size = internal::PlaneSize(image);
    const std::vector<float> observed = internal::ColourPlanes(image);
    const Options common = job.options();
    if (estimate_) {
      const Device device = common.device == Device::kOpenCl ? Device::kCpu : common.device;
      spread_.sigma = *EstimateSigma(size, observed, {device}, job.context());
    }
    options_.max_iterations = common.max_iterations;
    options_.time_limit_seconds = common.time_limit_seconds;
    options_.interrupt = common.interrupt;
    options_.precondition = !no_preconditioner_;
    if (options_.method == Method::kLeastSquares) options_.callback = common.callback;

    std::vector<float> restored(observed.size());
    const imaging::Deconvolution result =
        *Deconvolve(spread_, size, observed, restored, options_, {common.device}, job.context());
    internal::SetColourPlanes(restored, image);
    PIAZZI_RETURN_IF_ERROR(WriteImage(image, settings_.output));
    DescribeLosses(job, image);
    Describe(job, result);
    spread_.values = result.psf;
    if (job.page()) AddDeconvolution(spread_, size, observed, restored, job.context(), *job.page());
    job.Finish(result.summary);
    return {};
  }

 private:
  Status CheckFlags() const {
    if ((estimate_ || spread_.sigma > 0) == !psf_.empty()) {
      return InvalidInput("give the blur by one of --sigma S, --sigma auto and --psf FILE");
    }
    if (const std::vector<std::string> unmet = conditions_.Unmet(); !unmet.empty()) {
      return InvalidInput(unmet[0]);
    }
    return CheckImagePath(settings_.output);
  }

  // The result may replace a file that holds the image and nothing else.
  void SpareInputs(const Outputs& outputs) const {
    const auto spare = [&](const char* role, const std::string& name) {
      const std::unique_ptr<internal::Frames> frames = internal::OpenFrames(name);
      for (const std::string& file : frames->files) outputs.Spare(role, file);
    };
    if (!psf_.empty()) spare("the point-spread function", psf_);
    const std::string& input = settings_.input;
    if (internal::IsHdf5Name(input) || internal::ListFiles(input)[0] != input) {
      spare("a source of the image", input);
    }
  }

  Image Read(Job& job) {
    SpareInputs(job.outputs());
    Image image = internal::ReadPicture(settings_.input);
    if (!psf_.empty()) internal::ReadPointSpread(psf_, spread_);
    const imaging::ImageSize size = internal::PlaneSize(image);
    const int pages = size.planes / (image.channels > 2 ? 3 : 1);
    const char* depth = kDepths[static_cast<int>(image.type)];
    if (floats_) image.type = SampleType::kFloat;
    if (absl::EndsWithIgnoreCase(settings_.output, ".png") &&
        (image.type == SampleType::kFloat || pages > 1)) {
      throw Failure(
          InvalidInput(settings_.output + ": PNG holds no floats or stacks; name a .tif file"));
    }
    job.Begin(absl::StrFormat("%s%d x %d pixels, %s %s",
                              pages > 1 ? absl::StrCat(pages, " pages of ") : "", size.width,
                              size.height, depth, kChannels[image.channels - 1]));
    return image;
  }

  // What the output cannot hold.
  void DescribeLosses(Job& job, const Image& image) const {
    const int64_t clipped = internal::CountClipped(image);
    job.report().Set("/clipped_pixels", clipped);
    if (clipped > 0) {
      job.Note("Clipped",
               absl::StrFormat("%d of %d pixels left the %s range; --float keeps their values",
                               clipped, static_cast<int64_t>(image.values.size()) / image.channels,
                               kDepths[static_cast<int>(image.type)]));
    }
    const std::string format = internal::ExtensionOf(settings_.output);
    if (format == ".png" || absl::StartsWith(format, ".tif")) return;
    if (image.zero_is_white)
      job.Warn("0 is white in this image, which only a TIFF or PNG output can show");
    if (image.annotations.orientation != 1)
      job.Warn("the image's Orientation is kept only in a TIFF or PNG output");
  }

  void Describe(Job& job, const imaging::Deconvolution& result) const {
    Report& report = job.report();
    report.Set("/method", internal::NameOf(options_.method));
    report.Set("/unusable_pixels", result.unusable_pixels);
    if (psf_.empty()) {
      job.Note("Sigma",
               absl::StrFormat("%.3g pixels%s", spread_.sigma, estimate_ ? ", estimated" : ""));
      report.Set("/sigma", spread_.sigma);
    }
    const bool least_squares = options_.method == Method::kLeastSquares;
    if (least_squares) {
      job.Note("Noise", absl::StrFormat("%.3g%s; the penalty's weight is %.3g", result.noise,
                                        options_.noise > 0 ? "" : ", measured", result.weight));
      if (result.gain > 0) {
        job.Note("Gain", absl::StrFormat("%.3g; the noise grows with the signal", result.gain));
      }
      report.Set("/noise", result.noise);
      report.Set("/gain", result.gain);
      report.Set("/weight", result.weight);
      report.Set("/knee", result.knee);
    }
    if (result.unusable_pixels == 0) return;
    job.Note("Unusable",
             absl::StrCat(result.unusable_pixels,
                          least_squares ? " values were not finite, and are filled in"
                                        : " values were NaN or not positive, and are 0"));
  }

  Flag OnlyFor(Method method, Flag flag) {
    flag.group = method == Method::kLeastSquares ? "Least squares" : "Richardson-Lucy";
    return conditions_.Add(flag, absl::StrCat("--method ", internal::NameOf(method)),
                           [this, method] { return options_.method == method; });
  }

  Settings settings_;
  imaging::PointSpread spread_;
  imaging::DeconvolveOptions options_;
  std::string psf_;
  bool estimate_ = false, floats_ = false, no_preconditioner_ = false;
  Conditions conditions_;
};

std::vector<Flag> DeconvolveRequest::Flags() {
  const auto set_sigma =
      [this, number = NumberFlag("", "", spread_.sigma, "", kPositive)](const std::string& text) {
        estimate_ = text == "auto";
        return estimate_ ? Status() : number.set(text);
      };
  std::vector<Flag> flags = {
      Required(TextFlag("input", "IMAGE", settings_.input, "PNG, TIFF or .npy; grey or colour")),
      Required(TextFlag("-o,--output", "FILE", settings_.output,
                        "It keeps the input's depth and alpha")),
      SwitchFlag("--float", floats_, "Write 32-bit floats, which are neither rounded nor clipped"),
      {"--sigma", "S|auto", "A Gaussian blur's standard deviation, in pixels", set_sigma},
      TextFlag("--psf", "FILE", psf_, "Any other blur, as the image of a point at its centre"),
      SwitchFlag("--keep-psf-background", options_.keep_psf_background,
                 "Do not take a flat background off it"),
      EnumFlag("--method", options_.method, "By default the first"),
      EnumFlag("--edge", spread_.edge, "How the image goes on beyond its edges [reflect]"),
      EnumFlag("--gaussian", spread_.method, "The filter behind --sigma")};
  settings_.options.max_iterations = 30;
  for (Flag flag : JobFlags(settings_)) {
    if (flag.name == "--max-iterations") {
      flag = IntegerFlag(flag.name, settings_.options.max_iterations, "Stop after this many", 1);
    }
    flags.push_back(flag);
  }
  for (const Flag& flag :
       {EnumFlag("--penalty", options_.penalty, "The first keeps edges sharp"),
        NumberFlag("--regularization", "X", options_.regularization, "Above 1 is smoother", 1e-6,
                   1e6),
        NumberFlag("--noise", "X", options_.noise,
                   "Its standard deviation, in the file's units [measured]", kPositive),
        SwitchFlag("--allow-negative", options_.allow_negative, "Do not bound the result at 0"),
        SwitchFlag("--no-preconditioner", no_preconditioner_, "Run CG without the DCT")}) {
    flags.push_back(OnlyFor(Method::kLeastSquares, flag));
  }
  flags.push_back(OnlyFor(Method::kRichardsonLucy,
                          NumberFlag("--damping", "T", options_.damping,
                                     "Differences below T sqrt(value) are taken for noise")));
  return flags;
}

}  // namespace

Command DeconvolveCommand() {
  const auto request = std::make_shared<DeconvolveRequest>();
  return {"deconvolve",
          "Remove a blur from an image",
          request->Flags(),
          [request] { return request->Run(); },
          {}};
}

}  // namespace piazzi::cli

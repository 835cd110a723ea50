#include "compat/losses.h"

#include <cmath>

namespace ceres {
namespace {

using piazzi::LossKind;
using piazzi::internal::LossTerms;

void Write(const LossTerms& terms, double* out) {
  out[0] = terms.value;
  out[1] = terms.slope;
  out[2] = terms.curvature;
}

void Write(LossKind kind, double scale, double s, double* out) {
  Write(piazzi::internal::TermsOf({kind, scale}, s), out);
}

}  // namespace

LossFunction::~LossFunction() = default;

void TrivialLoss::Evaluate(double s, double out[3]) const { Write({s, 1, 0}, out); }

void HuberLoss::Evaluate(double s, double out[3]) const { Write(LossKind::kHuber, a_, s, out); }

void SoftLOneLoss::Evaluate(double s, double out[3]) const { Write(LossKind::kSoftL1, a_, s, out); }

void CauchyLoss::Evaluate(double s, double out[3]) const { Write(LossKind::kCauchy, a_, s, out); }

void ArctanLoss::Evaluate(double s, double out[3]) const {
  Write(LossKind::kArctan, std::sqrt(a_), s, out);
}

void TukeyLoss::Evaluate(double s, double out[3]) const { Write(LossKind::kTukey, a_, s, out); }

void TolerantLoss::Evaluate(double s, double out[3]) const {
  Write(piazzi::internal::TolerantTerms(a_, b_, s), out);
}

void ComposedLoss::Evaluate(double s, double out[3]) const {
  const LossTerms inner = internal::TermsOf(inner_.get(), s);
  Write(Compose(internal::TermsOf(outer_.get(), inner.value), inner), out);
}

void ScaledLoss::Evaluate(double s, double out[3]) const {
  const LossTerms inner = internal::TermsOf(loss_.get(), s);
  Write(Compose({factor_ * inner.value, factor_, 0}, inner), out);
}

void LossFunctionWrapper::Evaluate(double s, double out[3]) const {
  Write(internal::TermsOf(loss_.get(), s), out);
}

}  // namespace ceres

// The names of the choices for a scan.
#pragma once

#include "base/names.h"
#include "piazzi/problems/tomography/reconstruct.h"
#include "problems/tomography/io/scan_recipe.h"

namespace piazzi::internal {

template <>
inline constexpr NameTable<tomography::Method> kNames<tomography::Method> = {
    {"least_squares", tomography::Method::kLeastSquares},
    {"fbp", tomography::Method::kFbp},
    {"cgls", tomography::Method::kCgls},
    {"sirt", tomography::Method::kSirt},
    {"sart", tomography::Method::kSart},
    {"mlem", tomography::Method::kMlem},
    {"sart_tv", tomography::Method::kSartTv},
    {"fdk", tomography::Method::kFbp},
};

template <>
inline constexpr NameTable<tomography::Penalty> kNames<tomography::Penalty> = {
    {"tv", tomography::Penalty::kTotalVariation},
    {"tikhonov", tomography::Penalty::kTikhonov},
};

template <>
inline constexpr NameTable<tomography::Filter> kNames<tomography::Filter> = {
    {"ramp", tomography::Filter::kRamp},
    {"shepp_logan", tomography::Filter::kSheppLogan},
    {"hann", tomography::Filter::kHann},
};

template <>
inline constexpr NameTable<tomography::ProjectorKind> kNames<tomography::ProjectorKind> = {
    {"auto", tomography::ProjectorKind::kAuto},
    {"direct", tomography::ProjectorKind::kDirect},
    {"fourier", tomography::ProjectorKind::kFourier},
};

template <>
inline constexpr NameTable<tomography::Beam> kNames<tomography::Beam> = {
    {"parallel", tomography::Beam::kParallel},
    {"fan", tomography::Beam::kFan},
    {"cone", tomography::Beam::kCone},
};

template <>
inline constexpr NameTable<SampleType> kNames<SampleType> = {
    {"float32", SampleType::kFloat},
    {"uint16", SampleType::kUint16},
    {"uint8", SampleType::kUint8},
};

template <>
inline constexpr NameTable<Scanner> kNames<Scanner> = {
    {"parallel", Scanner::kParallel}, {"fan", Scanner::kFan}, {"cone", Scanner::kCone},
    {"helical", Scanner::kHelical},   {"ge", Scanner::kGe},   {"hologic", Scanner::kHologic},
};

}  // namespace piazzi::internal

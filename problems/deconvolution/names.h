// The names of the choices for an image.
#pragma once

#include "base/names.h"
#include "piazzi/problems/deconvolution/deconvolve.h"

namespace piazzi::internal {

template <>
inline constexpr NameTable<imaging::Method> kNames<imaging::Method> = {
    {"least_squares", imaging::Method::kLeastSquares},
    {"richardson_lucy", imaging::Method::kRichardsonLucy},
};

template <>
inline constexpr NameTable<imaging::Penalty> kNames<imaging::Penalty> = {
    {"tv", imaging::Penalty::kTotalVariation},
    {"tikhonov", imaging::Penalty::kTikhonov},
};

template <>
inline constexpr NameTable<imaging::Edge> kNames<imaging::Edge> = {
    {"replicate", imaging::Edge::kReplicate},
    {"reflect", imaging::Edge::kReflect},
};

template <>
inline constexpr NameTable<imaging::GaussianMethod> kNames<imaging::GaussianMethod> = {
    {"auto", imaging::GaussianMethod::kAuto},
    {"direct", imaging::GaussianMethod::kDirect},
    {"recursive", imaging::GaussianMethod::kRecursive},
};

}  // namespace piazzi::internal

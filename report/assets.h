// What the build embeds: the files of assets/, and the project's version.
#pragma once

namespace piazzi::report {

extern const char* const kStyle;
extern const char* const kScript;
extern const char* const kVersion;

}  // namespace piazzi::report

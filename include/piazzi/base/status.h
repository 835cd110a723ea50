// How every call reports a failure. No mistake of a caller, and no bad file, ends the process.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

namespace piazzi {

// The kind of a failure.
enum class StatusCode {
  kOk,
  kInvalidInput,      // A bad argument, handle, option or file.
  kUnavailable,       // A valid request that this build or machine cannot meet.
  kOutOfMemory,       // The message gives the bytes needed, where they are known.
  kNumericalFailure,  // Non-finite values, or a singular matrix.
  kDeviceFailure,     // An error from CUDA.
};

// Success, or a failure with a message that names its cause.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(StatusCode code, std::string message) : code_(code), message_(std::move(message)) {}

  // True for success.
  bool ok() const { return code_ == StatusCode::kOk; }
  // The kind of the failure, or kOk.
  StatusCode code() const { return code_; }
  // The cause in words. It is empty for success.
  const std::string& message() const { return message_; }

 private:
  StatusCode code_ = StatusCode::kOk;
  std::string message_;
};

// Makes the error for a bad argument, handle, option or file.
inline Status InvalidInput(std::string message) {
  return {StatusCode::kInvalidInput, std::move(message)};
}
// Makes the error for a valid request that this build or machine cannot meet.
inline Status Unavailable(std::string message) {
  return {StatusCode::kUnavailable, std::move(message)};
}
// Makes the error for values that are not finite, or for a singular matrix.
inline Status NumericalFailure(std::string message) {
  return {StatusCode::kNumericalFailure, std::move(message)};
}

// Thrown when the value of a failed Result is read. Inside the library it also carries failed
// allocations and CUDA errors up to the public call, which returns them as a Status.
class Failure : public std::runtime_error {
 public:
  explicit Failure(const Status& status)
      : std::runtime_error(status.message()), code_(status.code()) {}
  // The error that was thrown.
  Status status() const { return {code_, what()}; }

 private:
  StatusCode code_;
};

// A value, or the Status that says why there is none.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(const T& value) : value_(value) {}
  Result(T&& value) : value_(std::move(value)) {}
  Result(Status status) : status_(std::move(status)) {}

  // True if there is a value.
  bool ok() const { return value_.has_value(); }
  // Why there is no value. It is ok() if there is one.
  const Status& status() const { return status_; }

  // The value. Reading it throws Failure if there is none.
  T& operator*() & { return value_ ? *value_ : throw Failure(status_); }
  const T& operator*() const& { return value_ ? *value_ : throw Failure(status_); }
  T operator*() && { return std::move(**this); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }

 private:
  Status status_;
  std::optional<T> value_;
};

}  // namespace piazzi

// Evaluates an expression that gives a Status, and returns that from the function if it is an
// error.
#define PIAZZI_RETURN_IF_ERROR(expression)                                            \
  do {                                                                                \
    if (::piazzi::Status status_of = (expression); !status_of.ok()) return status_of; \
  } while (false)

// The link between the processes of a distributed solve.
#pragma once

#include <cstdint>
#include <memory>

#include "piazzi/base/span.h"
#include "piazzi/base/status.h"
#include "piazzi/base/traffic.h"

namespace piazzi {

namespace internal {

class Backend;

enum class Reduction { kSum, kMax };

template <typename Bytes>
struct Message {
  int peer = 0;
  Bytes* data = nullptr;
  int64_t bytes = 0;
};
using Outgoing = Message<const void>;
using Incoming = Message<void>;

}  // namespace internal

// Joins the processes, or ranks, that share a solve. piazzi/mpi/communicator.h makes one.
class Communicator {
 public:
  virtual ~Communicator() = default;

  // The number of this process, counted from 0.
  virtual int rank() const = 0;
  // How many ranks there are.
  virtual int size() const = 0;

  // The rest is internal; see internal::Ranks.

  // Among the ranks of this machine.
  virtual int local_rank() const = 0;
  // This rank's share of the processors that it may use.
  virtual int processors() const = 0;
  virtual const Traffic& traffic() const = 0;

  // Memory is on the back end, or on the host if that is null. Both return when they are done.
  virtual void AllReduce(internal::Backend* backend, internal::Reduction reduction, double* values,
                         int64_t count) = 0;
  // Every rank calls it, even with no message. Messages to one peer arrive in their order.
  virtual void Exchange(internal::Backend* backend, Span<const internal::Outgoing> outgoing,
                        Span<const internal::Incoming> incoming) = 0;
  // Called by a rank that has failed, or whose call has thrown. It makes the others' calls throw,
  // and returns the error that all end with. The communicator is then fit for use again.
  virtual Status Settle(const Status& failure) = 0;
  // Joins the first `count` ranks, and is null on the others.
  virtual std::shared_ptr<Communicator> Subset(int count) = 0;
};

}  // namespace piazzi

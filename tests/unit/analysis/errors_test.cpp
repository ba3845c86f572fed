#include "analysis/knowledge/errors.h"

#include <gtest/gtest.h>

#include "common/gpu_errors.h"

namespace ranktrace::analysis {
namespace {

TEST(KnownErrors, EachRowFitsItsExample) {
  for (const KnownError& known : known_errors()) {
    Error error;
    (known.field == KnownError::Field::message_part ? error.message : error.type) = known.example;
    EXPECT_TRUE(means(error, known.meaning)) << known.library << ": " << known.example;
  }
}

TEST(KnownErrors, TheJobsOwnNetworkTroubleIsNotTheTransports) {
  for (const char* message : {"Connection reset by peer", "The read operation timed out"})
    EXPECT_FALSE(means({.type = "OSError", .message = message}, Meaning::transport)) << message;
}

TEST(KnownErrors, ACodeOutranksTheText) {
  const Error refused{.kind = ErrorKind::mpi_error,
                      .flags = format::kBadArgument,
                      .message = "see gloo/transport/ for more"};
  EXPECT_FALSE(means(refused, Meaning::transport));
  EXPECT_TRUE(
      means({.kind = ErrorKind::nccl_error, .code = common::kNcclTimeout}, Meaning::timeout));
}

}  // namespace
}  // namespace ranktrace::analysis

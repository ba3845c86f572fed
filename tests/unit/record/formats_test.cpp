// Records of earlier releases open whole, and those of later ones as far as they are understood.
#include <gmock/gmock.h>

#include <filesystem>

#include "analysis/load/load.h"
#include "analysis/load/records/reader.h"
#include "analysis/rules/diagnose.h"
#include "common/files.h"
#include "record/image.h"
#include "record/live/writer.h"
#include "report/json/json.h"
#include "tests/unit/record/forgery.h"

namespace ranktrace::record {
namespace {

using format::SectionKind;

// Their writers made these, with every kind of entry. They must open, whole, for ever.
class StoredRecords : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Formats, StoredRecords, testing::Values("format-1", "format-2"));

TEST_P(StoredRecords, StillOpen) {
  const std::string folder = TEST_DATA "/" + GetParam();
  const analysis::Job job = analysis::load_job({&folder, 1});
  ASSERT_EQ(job.ranks.size(), 2U);
  analysis::Symbolizer symbolizer(false);
  const auto verdict = report::make_verdict(job, diagnose(job, {}), symbolizer);
  EXPECT_EQ(verdict.summary, "rank 1 raised ValueError at job.py:9");
  EXPECT_EQ(verdict.message, "bad batch");
  EXPECT_EQ(job.ranks[0].operations.size(), 3U);
  EXPECT_EQ(job.ranks[1].groups.at(0).name, "MPI_COMM_WORLD");
  EXPECT_EQ(job.ranks[1].throws.at(0).count, 2U);
  EXPECT_EQ(job.ranks[1].throws.at(0).stack->native.at(0).module->path, "/jobs/libsolver.so");
  EXPECT_EQ(job.ranks[1].errors.at(1)->machine_state->faulting_frame().address, 0x1234U);
  EXPECT_EQ(verdict.bystanders.at(0).operation, "MPI_Allreduce #2");
}

class FormatsTest : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directories(folder); }
  void TearDown() override { std::filesystem::remove_all(folder); }

  [[nodiscard]] std::string path_of(int rank) const {
    return folder + "/rank-" + std::to_string(rank) + ".rec";
  }

  // Saves a rank of two that made these collectives and left, and returns the sections.
  std::vector<LooseSection> write_rank(int rank, const std::vector<OperationKind>& kinds) {
    Writer writer;
    EXPECT_TRUE(writer.create(path_of(rank).c_str(), {.attempt = 1, .rank = rank, .world_size = 2},
                              {.operations = 256, .arena_bytes = 1000}));
    writer.add_group({.id = 1,
                      .collectives = kinds.size(),
                      .members = writer.add_members(std::array{0, 1}),
                      .size = 2,
                      .own_rank = rank,
                      .flags = format::kWorld});
    for (const OperationKind kind : kinds) {
      writer.add_operation({.group = 1,
                            .sequence = writer.position() + 1,
                            .tag = {.kind = kind},
                            .state = State::completed});
    }
    writer.header().end = {.time = 1, .how = Ending::exit};
    writer.close();
    Image image;
    EXPECT_EQ(image.load(path_of(rank).c_str()), LoadResult::ok);
    EXPECT_TRUE(image.save(path_of(rank)));
    return take_apart(analysis::read_file(path_of(rank), format::kMaxFileSize));
  }

  static LooseSection& section(std::vector<LooseSection>& sections, SectionKind kind) {
    return *std::ranges::find(sections, kind, &LooseSection::kind);
  }

  [[nodiscard]] analysis::Diagnosis diagnosis() {
    job = analysis::load_job({&folder, 1});
    EXPECT_TRUE(job.unreadable.empty());
    return diagnose(job, {});
  }

  const std::string folder = testing::TempDir() + "ranktrace-formats-" + std::to_string(getpid());
  const std::vector<OperationKind> steps = std::vector(100, OperationKind::barrier);
  analysis::Job job;
};

TEST_F(FormatsTest, AFormatOneRecordIsSavedAsFormatTwoWithNothingLost) {
  const auto json_of = [&] {
    const analysis::Diagnosis found = diagnosis();
    analysis::Symbolizer symbolizer(false);
    return report::report_json(job, report::make_verdict(job, found, symbolizer), &symbolizer);
  };
  for (const int rank : {0, 1})
    std::filesystem::copy(TEST_DATA "/format-1/rank-" + std::to_string(rank) + ".rec", folder);
  const std::string before = json_of();
  for (const int rank : {0, 1}) {
    Image image;
    ASSERT_EQ(image.load(path_of(rank).c_str()), LoadResult::ok);
    ASSERT_TRUE(image.save(path_of(rank)));
    EXPECT_EQ(image.directory().version, 2U);
  }
  EXPECT_EQ(json_of(), before);
}

TEST_F(FormatsTest, UnknownSectionsAndLongerItemsAreSkippedAndKeptInACopy) {
  write_rank(0, steps);
  std::vector<LooseSection> sections = write_rank(1, steps);
  LooseSection& ring = section(sections, SectionKind::operations);
  for (size_t end = ring.bytes.size(); end > 0; end -= ring.item_size)
    ring.bytes.insert(end, "12345678");
  ring.item_size += 8;
  const LooseSection longer = ring;
  const LooseSection unknown{static_cast<SectionKind>(99), 3, "abcdef"};
  sections.insert(sections.begin() + 1, unknown);
  common::replace_file(path_of(1), put_together(sections));

  const analysis::Diagnosis found = diagnosis();
  EXPECT_EQ(job.ranks.at(1).operations.size(), steps.size());
  EXPECT_EQ(job.ranks.at(1).operations.back().sequence, steps.size());
  EXPECT_TRUE(found.culprits.empty());
  EXPECT_THAT(found.gaps, testing::Contains(testing::Field(&analysis::Gap::why,
                                                           analysis::Gap::Why::unknown_value)));

  Image image;
  ASSERT_EQ(image.load(path_of(1).c_str()), LoadResult::ok);
  EXPECT_THAT(take_apart(image.seal()), testing::IsSupersetOf({longer, unknown}));
}

TEST_F(FormatsTest, AnUnknownKindOfOperationIsAGapAndNoMismatch) {
  std::vector<OperationKind> later = steps;
  later[50] = static_cast<OperationKind>(200);
  write_rank(0, steps);
  write_rank(1, later);
  const analysis::Diagnosis found = diagnosis();
  EXPECT_FALSE(job.ranks.at(1).operations.at(50).is_understood);
  EXPECT_NE(found.kind, analysis::Kind::mismatch);
  EXPECT_TRUE(found.culprits.empty());
  EXPECT_THAT(found.gaps, testing::Contains(testing::Field(&analysis::Gap::why,
                                                           analysis::Gap::Why::unknown_call)));
}

TEST_F(FormatsTest, WhateverPartOfAHistoryIsReadHasBeenChecked) {
  write_rank(0, steps);
  const std::string sound = analysis::read_file(path_of(0), format::kMaxFileSize);
  const format::Section ring =
      find_section(item_from<format::Directory>(sound), SectionKind::operations);
  for (size_t slot = 0; slot < steps.size(); ++slot) {
    std::string bytes = sound;
    bytes[ring.offset + slot * ring.item_size + offsetof(format::Operation, sequence)] ^= 1;
    Image image;
    EXPECT_EQ(image.load_bytes(bytes), LoadResult::damaged);
    // The last ten lie in the blocks from slot 64 on.
    EXPECT_EQ(image.load_bytes(bytes, 10), slot < 64 ? LoadResult::ok : LoadResult::damaged)
        << slot;
  }
}

TEST_F(FormatsTest, ANewerVersionIsRefusedByName) {
  std::string bytes = put_together(write_rank(0, steps));
  bytes[offsetof(format::Directory, version)] = 3;
  common::replace_file(path_of(0), bytes);
  EXPECT_THAT([&] { analysis::read_record(path_of(0)); },
              testing::ThrowsMessage<ReadError>(testing::HasSubstr("format version 3, newer")));
}

}  // namespace
}  // namespace ranktrace::record

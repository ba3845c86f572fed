#include "analysis/load/record_files.h"

#include <fmt/format.h>
#include <sched.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <future>
#include <mutex>
#include <utility>

#include "analysis/load/file_kinds.h"
#include "analysis/load/records/reader.h"
#include "analysis/symbols/resolved.h"
#include "record/bundle/bundle.h"
#include "record/bundle/pack.h"

namespace ranktrace::analysis {
namespace {

namespace fs = std::filesystem;
using record::ReadError;

// A record's file, a pack's or a dump's, or one pack of a bundle.
struct Input {
  std::string path;
  FileKind kind;
  std::string pack;
};

template <typename Read>
void note_refusal(const std::string& path, std::vector<UnreadableFile>& unreadable, Read read) {
  try {
    read();
  } catch (const ReadError& error) {
    unreadable.push_back({path, error.what()});
  } catch (const std::bad_alloc&) {
    unreadable.push_back({path, "there is not enough memory to read it"});
  }
}

void list_folder(const std::string& path, std::vector<Input>& inputs,
                 std::vector<UnreadableFile>& unreadable, const std::function<void()>& count_file) {
  std::error_code error;
  const std::vector<fs::directory_entry> entries(fs::directory_iterator(path, error), {});
  if (error) unreadable.push_back({path, "cannot be read: " + error.message()});
  for (const fs::directory_entry& entry : entries) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.')) continue;  // Half-written records, and the litter of other systems.
    if (entry.is_directory(error)) {
      if (!entry.is_symlink(error)) list_folder(entry.path(), inputs, unreadable, count_file);
    } else if (entry.is_regular_file(error)) {
      count_file();
      FileKind kind = kind_by_name(name);
      if (kind == FileKind::other) kind = kind_by_content(entry.path());
      if (kind != FileKind::other) inputs.push_back({entry.path(), kind});
    }
  }
}

// Anybody may add records to a shared folder. Those of others are read only where ours are not.
void drop_foreign_files(std::vector<Input>& files, std::vector<UnreadableFile>& unreadable) {
  const auto foreign = std::partition(files.begin(), files.end(), [](const Input& file) {
    struct stat status {};
    return lstat(file.path.c_str(), &status) != 0 || status.st_uid == geteuid();
  });
  if (foreign == files.begin()) return;
  for (const Input& file : std::span(foreign, files.end()))
    unreadable.push_back({file.path, "it is another user's, among yours; name it to read it"});
  files.erase(foreign, files.end());
}

void add_packs_of_bundle(const std::string& path, std::vector<Input>& inputs) {
  record::Bundle bundle = record::read_bundle(read_file(path, record::kMaxBundleBytes));
  for (std::string& pack : bundle.packs)
    inputs.push_back({path, FileKind::bundle, std::move(pack)});
  if (bundle.incomplete_packs != 0 || bundle.packs.empty()) {
    throw ReadError(
        fmt::format("lines are missing or damaged in {} of the bundle's parts; collect it again",
                    std::max<size_t>(bundle.incomplete_packs, 1)));
  }
}

struct Files {
  std::vector<Input> ours;
  std::vector<Input> dumps;
  std::vector<UnreadableFile> foreign_dumps;
};

Files list_files(std::span<const std::string> paths, std::vector<UnreadableFile>& unreadable,
                 const Progress& progress) {
  Files files;
  size_t count = 0;
  for (const std::string& path : paths) {
    if (std::error_code ignored; !fs::is_directory(path, ignored)) {
      // The record's reader says what is wrong with any other file.
      const FileKind kind = kind_by_content(path, true);
      (kind == FileKind::dump ? files.dumps : files.ours)
          .push_back({path, kind == FileKind::other ? FileKind::record : kind});
      continue;
    }
    std::vector<Input> found;
    list_folder(path, found, unreadable, [&] { progress(++count, 0); });
    Files own;
    for (Input& file : found)
      (file.kind == FileKind::dump ? own.dumps : own.ours).push_back(std::move(file));
    drop_foreign_files(own.ours, unreadable);
    drop_foreign_files(own.dumps, files.foreign_dumps);
    files.ours.insert(files.ours.end(), own.ours.begin(), own.ours.end());
    files.dumps.insert(files.dumps.end(), own.dumps.begin(), own.dumps.end());
  }
  return files;
}

std::vector<Input> inputs_of(std::vector<Input> files, std::vector<UnreadableFile>& unreadable) {
  std::sort(files.begin(), files.end(),
            [](const Input& left, const Input& right) { return left.path < right.path; });
  std::vector<Input> inputs;
  for (const Input& file : files) {
    if (!inputs.empty() && inputs.back().path == file.path) continue;
    if (file.kind == FileKind::bundle) {
      note_refusal(file.path, unreadable, [&] { add_packs_of_bundle(file.path, inputs); });
    } else {
      inputs.push_back(file);
    }
  }
  return inputs;
}

size_t count_threads(size_t inputs) {
  constexpr size_t kInputsOfThread = 32;
  constexpr size_t kMaxThreads = 16;
  cpu_set_t allowed;
  const size_t cores =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  return std::clamp<size_t>(inputs / kInputsOfThread, 1, std::min(cores, kMaxThreads));
}

class Reading {
 public:
  Reading(std::vector<Input> inputs, std::shared_ptr<Resolved>& resolved)
      : inputs_(std::move(inputs)), results_(inputs_.size()), resolved_(resolved) {}

  void work_on_all_cores(std::optional<uint32_t> history, const Progress& progress) {
    const size_t threads = count_threads(inputs_.size());
    std::vector<std::future<void>> others;
    // Where no thread can be started, the work is deferred, and by then there is none left.
    while (others.size() + 1 < threads) others.push_back(std::async([&] { work(history, {}); }));
    work(history, progress);
    for (std::future<void>& other : others) other.get();
  }

  // Any number of threads may work at once.
  void work(std::optional<uint32_t> history, const Progress& progress) {
    Reader reader(history);
    flight::DumpReader dump_reader(history);
    std::string content;
    for (size_t index = 0; (index = next_++) < inputs_.size();) {
      if (progress) progress(index, inputs_.size());
      Input& input = inputs_[index];
      FoundRecords& result = results_[index];
      note_refusal(input.path, result.unreadable, [&] {
        if (input.kind == FileKind::record)
          return result.records.push_back(reader.read(input.path));
        if (input.kind == FileKind::dump)
          return result.dumps.push_back(dump_reader.read(input.path));
        const std::string pack = input.kind == FileKind::pack
                                     ? read_file(input.path, record::kMaxPackBytes)
                                     : std::move(input.pack);
        for (const record::Part& part : record::unpack(pack, content))
          note_refusal(input.path, result.unreadable, [&] { add(part, input, reader, result); });
      });
    }
  }

  // The files that were refused only because their names misled.
  void take_misnamed(Files& files) {
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const Input& input = inputs_[index];
      if (results_[index].unreadable.empty() || input.kind != kind_by_name(input.path)) continue;
      const FileKind kind = kind_by_content(input.path);
      if (kind == input.kind || kind == FileKind::other) continue;
      (kind == FileKind::dump ? files.dumps : files.ours).push_back({input.path, kind});
      results_[index].unreadable.clear();
    }
  }

  void move_into(FoundRecords& found) {
    size_t count = found.records.size();
    for (const FoundRecords& result : results_) count += result.records.size();
    found.records.reserve(count);
    for (FoundRecords& each : results_) {
      FoundRecords result = std::move(each);
      std::move(result.records.begin(), result.records.end(), std::back_inserter(found.records));
      std::move(result.dumps.begin(), result.dumps.end(), std::back_inserter(found.dumps));
      std::move(result.unreadable.begin(), result.unreadable.end(),
                std::back_inserter(found.unreadable));
    }
  }

 private:
  void add(const record::Part& part, const Input& input, Reader& reader, FoundRecords& result) {
    if (part.kind == record::PartKind::record) {
      result.records.push_back(reader.read(part.bytes, input.path));
      result.records.back().is_bundled = input.kind == FileKind::bundle;
    }
    if (part.kind != record::PartKind::resolved) return;
    const std::scoped_lock lock(resolved_mutex_);
    if (!resolved_) resolved_ = std::make_shared<Resolved>();
    resolved_->add_bytes(part.bytes);
  }

  std::vector<Input> inputs_;
  std::vector<FoundRecords> results_;
  std::atomic<size_t> next_ = 0;
  std::mutex resolved_mutex_;
  std::shared_ptr<Resolved>& resolved_;
};

}  // namespace

FoundRecords read_records(std::span<const std::string> paths, std::optional<uint32_t> history,
                          const Progress& progress) {
  FoundRecords found;
  std::shared_ptr<Resolved> resolved;
  Files files = list_files(
      paths, found.unreadable, progress ? progress : [](size_t, size_t) {});
  const auto read_all = [&](std::vector<Input>& some) {
    Reading reading(inputs_of(std::exchange(some, {}), found.unreadable), resolved);
    reading.work_on_all_cores(history, progress);
    reading.take_misnamed(files);
    reading.move_into(found);
  };
  read_all(files.ours);
  if (!files.ours.empty()) read_all(files.ours);
  if (found.records.empty() && !files.dumps.empty()) {
    found.unreadable.insert(found.unreadable.end(), files.foreign_dumps.begin(),
                            files.foreign_dumps.end());
    read_all(files.dumps);
  }
  found.resolved = resolved;
  return found;
}

FoundRecords read_packs(std::vector<NamedPack> packs) {
  std::vector<Input> inputs;
  inputs.reserve(packs.size());
  for (NamedPack& pack : packs)
    inputs.push_back({std::move(pack.name), FileKind::bundle, std::move(pack.bytes)});
  std::shared_ptr<Resolved> ignored;
  Reading reading(std::move(inputs), ignored);
  reading.work_on_all_cores(std::nullopt, {});
  FoundRecords found;
  reading.move_into(found);
  return found;
}

}  // namespace ranktrace::analysis

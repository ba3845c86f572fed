// The product's durations, in nanoseconds, by who uses them. Those that a user can change are in
// settings.h. A rank may use everything here.
#pragma once

#include <cstdint>
#include <ctime>

#include "common/clock.h"

namespace ranktrace::timing {

using common::kMillisecond;
using common::kSecond;
inline constexpr int64_t kMinute = 60 * kSecond;
inline constexpr int64_t kHour = 60 * kMinute;
inline constexpr int64_t kDay = 24 * kHour;

constexpr timespec as_timespec(int64_t duration) {
  return {duration / kSecond, duration % kSecond};
}

constexpr int as_milliseconds(int64_t duration) {
  return static_cast<int>(duration / kMillisecond);
}

// ---- The analysis

// An eager send or a message on its way has ended a wait well before this.
inline constexpr int64_t kSettledWait = kSecond;
// A node that has not answered for so long is lost. An idle one listens at least once in this time.
inline constexpr int64_t kLostNode = 12 * kSecond;
// A wait that is worth a mention when the job is stopped during it.
inline constexpr int64_t kNotableWait = 2 * kSecond;
// Making a group takes longer than other operations, even when all its members are there.
inline constexpr int64_t kSettledSetup = 5 * kSecond;
// A job that is stopped after a cycle of waits has lasted so long was most likely stopped for it.
inline constexpr int64_t kSettledCycle = 5 * kSecond;
// A runtime that rejects a call's arguments has done so by then.
inline constexpr int64_t kRefusal = 100 * kMillisecond;

// torch's shortest default. A job that sets a shorter time limit may mean to catch the timeout.
inline constexpr int64_t kUsualTimeLimit = 10 * kMinute;

// An error that comes later than this after a request to stop is not part of obeying it.
inline constexpr int64_t kStopAftermath = 5 * kSecond;

// Schedulers give a job up to a few minutes to save its state.
inline constexpr int64_t kStopGrace = 300 * kSecond;
// Deaths closer than this may be one act: somebody ending the whole job, process by process.
inline constexpr int64_t kOneKill = 500 * kMillisecond;
// A death is seen only once the kernel has freed the rank's memory.
inline constexpr int64_t kDeathSeenLate = kSecond;
// torchrun may see a death, and stop the other ranks, so long before the watcher notes it.
inline constexpr int64_t kTorchrunLead = 5 * kSecond;
// A job that gives up on a failed call does so at once. After longer, it has gone on without it.
inline constexpr int64_t kReactionToFailedCall = 5 * kSecond;
// If the monitor thread has not looked at its events for so long, their states say nothing.
inline constexpr int64_t kStaleGpuStates = 5 * kSecond;
// The members of a collective see its end within this of each other.
inline constexpr int64_t kSharedEndSkew = 500 * kMillisecond;
// A rank that has aborted its work may run on for a while: torch waits for up to a minute before it
// ends the process. One that still gets work done after this has recovered.
inline constexpr int64_t kAbortAftermath = 2 * kMinute;
// A straggler costs the job at least this much, and a suspect, whose stacks are sampled, the next.
inline constexpr int64_t kStragglerCost = kSecond;
inline constexpr int64_t kSuspectedStragglerCost = kSecond / 3;
// A shorter delay may be the scheduler's doing, and gets neither a call site nor a finding.
inline constexpr int64_t kNotablePause = 10 * kMillisecond;
// The wall clocks of the hosts that wrote Flight Recorder dumps are trusted this far.
inline constexpr int64_t kWallClockSkew = 30 * kSecond;

// ---- Reports

// Snapshots, or a failed call and a line of the driver's log, that are this close belong together.
inline constexpr int64_t kSameMoment = kSecond;
// An Xid event that is older may be another process's, since it belongs to the GPU.
inline constexpr int64_t kRecentXid = 60 * kSecond;

// ---- Output and the live folder, in a rank and outside

// A log that takes no bytes for so long is given up, so that it cannot hold the job.
inline constexpr int64_t kBlockedOutput = kSecond;
// A launcher gets so long to read a rank's last lines, which it may drop once the rank is gone.
inline constexpr int64_t kOutputDrain = 250 * kMillisecond;
// The lock is held for a few system calls, so a holder that takes longer is frozen.
inline constexpr int64_t kLiveRootLock = 3 * kSecond;

// ---- A rank's start and end

// The first node creates the meeting's id and then writes it, and another may read in between.
inline constexpr int64_t kMeetingIdWrite = kSecond;
// A failing launcher waits so long for a watcher on another host to name the job's folder.
inline constexpr int64_t kLaunchNote = 250 * kMillisecond;
// A second thread that crashes gives the first so long to begin its report.
inline constexpr int64_t kFirstCrashHeadStart = 200 * kMillisecond;
// A failing thread may need this beyond RANKTRACE_REPORT_SECONDS, to print raw frames itself.
inline constexpr int64_t kOwnReportMargin = 3 * kSecond;
// A launcher's SIGKILL waits so long for a rank that is leaving with the status of a hang.
inline constexpr int64_t kKillDelayOnHang = kSecond;
// Requests to stop within this time are one: a launcher repeats a request that the rank has had
// from elsewhere, and a rank that cannot run takes its request late.
inline constexpr int64_t kSameStopRequest = kMinute;
// A script that fails because its child has failed does so within this.
inline constexpr int64_t kWrapperReaction = 5 * kSecond;
// The kernel counts a thread for a moment after it has been joined.
inline constexpr int64_t kThreadRemoval = 100 * kMillisecond;

// ---- A rank's monitor thread and its stacks

// How often the thread polls while it has work, which is how exactly GPU work is timed.
inline constexpr int64_t kMonitorInterval = 10 * kMillisecond;
// A hook waits so long for one pass of the thread, which a broken driver may block.
inline constexpr int64_t kMonitorPass = 200 * kMillisecond;
// A prime number, so that samples do not keep step with the job's loop.
inline constexpr int64_t kStackSampleInterval = 37 * kMillisecond;
// A request to stop is held up so long for a last snapshot.
inline constexpr int64_t kSnapshotAtStop = 500 * kMillisecond;
// A thread that has not slept for so long is computing, and a signal cuts no sleep of it short.
inline constexpr int64_t kBusyThreadProof = 100 * kMillisecond;
// A signalled thread that has not reached the handler by then has the signal blocked.
inline constexpr int64_t kThreadStop = 300 * kMillisecond;
// A stopped thread goes on after this, even if its stack has not been copied.
inline constexpr int64_t kThreadHold = kSecond;
// A child that unwinds for longer is stuck on a lock that it has inherited.
inline constexpr int64_t kUnwindInChild = kSecond;

// ---- A rank's hot path

// The length of the processor's tick is measured over this.
inline constexpr int64_t kTickMeasurement = 10 * kMillisecond;
// Exceptions on one path that follow each other more closely come from a loop that lives on them.
inline constexpr int64_t kRaiseBurstGap = kMillisecond / 10;

// ---- MPI in a rank

// A thread that has probed in vain for so long, with no operation in between, waits for a message.
inline constexpr int64_t kProbingIsWaiting = 100 * kMillisecond;
// A thread that uses more processor time for each poll does work between them. One that sleeps for
// most of the time gets the next, since waking up is slow.
inline constexpr int64_t kWorkOfBusyPoll = kMillisecond / 50;
inline constexpr int64_t kWorkOfSleepyPoll = kMillisecond / 2;

// ---- CUDA and NCCL in a rank

// Events must be destroyed before their context, and there may be thousands.
inline constexpr int64_t kEventRelease = 2 * kSecond;
// A group gets a checkpoint at most so often. Twenty fit into the shortest span of a straggler.
inline constexpr int64_t kCheckpointInterval = 50 * kMillisecond;
// A thread that has not asked about its GPU's work for so long has stopped polling.
inline constexpr int64_t kPollingPause = 5 * kSecond;
// So long after a transport error, a communicator's other errors follow from it.
inline constexpr int64_t kTransportErrorAftermath = kMinute;
// So long after a failed call, failures in cleaning up and polling follow from it.
inline constexpr int64_t kFailedCallAftermath = kSecond;

// ---- The watcher's loop

// Deaths and requests wake the watcher. It looks for all else at this interval.
inline constexpr int64_t kWatcherTick = 250 * kMillisecond;
// On a kernel without pidfd, deaths are polled, and their order is only as exact as this.
inline constexpr int64_t kWatcherTickWithoutPidfd = 100 * kMillisecond;
// A failing rank that waits for its report is let go promptly.
inline constexpr int64_t kWatcherTickWhileHolding = 10 * kMillisecond;
// A rank may fail and be gone before its peers have got as far as opening their records.
inline constexpr int64_t kLateRank = kMinute;
// A launcher would write over the verdict in its log, so it gets so long to end first.
inline constexpr int64_t kLauncherLastOutput = 3 * kSecond;
// A live folder of this age, without a watcher or a rank, will not be written again.
inline constexpr int64_t kAbandonedLiveFolder = kDay;
// NVML is asked for the GPUs' clocks and errors so often, and the next while a rank seems slow.
inline constexpr int64_t kGpuHealthInterval = 30 * kSecond;
inline constexpr int64_t kGpuHealthWhenSuspect = kSecond;

// ---- When the watcher reads its node's records

// A rank that has made no operation for so long may be waiting.
inline constexpr int64_t kQuietRank = kSecond;
// A hang can first be proved between kQuietRank and this.
inline constexpr int64_t kNewlyQuietRank = 3 * kQuietRank;
// The intervals while a rank is newly quiet, after a failure or an end, while a rank stays quiet,
// and while all get on. The less is likely to be found, the longer they are.
inline constexpr int64_t kReviewWhenNewlyQuiet = 200 * kMillisecond;
inline constexpr int64_t kReviewAfterEvent = 400 * kMillisecond;
inline constexpr int64_t kReviewWhenQuiet = kSecond;
inline constexpr int64_t kReviewWhenBusy = 2 * kSecond;
// After a failure or an end, a review comes so often whatever it costs.
inline constexpr int64_t kReviewAfterEventAtLatest = 5 * kSecond;
// The processor time that reviews may save up for a burst.
inline constexpr int64_t kReviewCredit = 400 * kMillisecond;

// ---- The evidence that the watcher gathers

// A wait of this length starts snapshots, so that they are there when it has settled.
inline constexpr int64_t kWaitBeforeSnapshots = kSettledWait * 3 / 4;
// A rank that has made an operation within this time is getting on, and needs no snapshot.
inline constexpr int64_t kQuietBeforeSnapshot = kSettledWait / 2;
// A snapshot is taken again after a quarter of the wait, within these bounds.
inline constexpr int64_t kShortestSnapshotLife = 2 * kSecond;
inline constexpr int64_t kLongestSnapshotLife = 30 * kSecond;
// A rank that has not given a snapshot by then is frozen. Stopping a thread takes longer.
inline constexpr int64_t kSilentSnapshot = 250 * kMillisecond;
inline constexpr int64_t kSignalledSnapshot = kSecond;
// Workers give their snapshots by themselves, and nothing says how many there are.
inline constexpr int64_t kWorkerSnapshots = 20 * kMillisecond;
// A hanging rank that has not left by then cannot, and is killed.
inline constexpr int64_t kExitOnHang = 2 * kSecond;

// ---- What the watcher says

// A failing rank is held so long for its peers' evidence to come in.
inline constexpr int64_t kHoldForPeers = 300 * kMillisecond;
// And so long for the other nodes to give theirs, and the leader its verdict.
inline constexpr int64_t kHoldForOtherNodes = 3 * kSecond;
// A launcher that is going to end the job has done so by then, and the verdict can come last.
inline constexpr int64_t kUnprovedVerdictDelay = 3 * kSecond;
// Ranks that are all being ended have gone by then, and the first of them is not blamed.
inline constexpr int64_t kEarlyVerdictDelay = 100 * kMillisecond;
// No rank waits for a verdict's symbols, so they get this even if RANKTRACE_REPORT_SECONDS is less.
inline constexpr int64_t kLeastSymbolizing = kSecond;

// ---- A node's part in the rounds

// Where the launcher does not say how many ranks a node has, no more are expected after this.
inline constexpr int64_t kRankArrival = kSecond;
// A node listens quickly for so long after an alarm or a round, since another often follows.
inline constexpr int64_t kAlertPeriod = 3 * kSecond;
inline constexpr int64_t kListenWhenAlert = 200 * kMillisecond;
// While a rank has been quiet for less than this, another node is likely to raise an alarm.
inline constexpr int64_t kSuspiciousQuietPeriod = 10 * kSecond;
inline constexpr int64_t kListenWhenSuspicious = kSecond;
// While a rank stays quiet, and for so long after a round, the leader may call again.
inline constexpr int64_t kWatchfulPeriod = kMinute;
inline constexpr int64_t kListenWhenWatchful = 2 * kSecond;
// This is all the traffic of a healthy node.
inline constexpr int64_t kListenWhenIdle = 10 * kSecond;
static_assert(kListenWhenIdle < kLostNode);
// What could not be written is tried again at this interval.
inline constexpr int64_t kResendInterval = 200 * kMillisecond;
// A job that has used up its rounds for long waits gets one more in this time.
inline constexpr int64_t kRoundCreditRefill = 5 * kMinute;

// However alert they are, all nodes of eight ranks together listen 10,000 times a second at most.
constexpr int64_t shortest_listening(int world_size) { return world_size * kSecond / 80'000; }

// A leader that has called no round so long after an alarm is replaced. It does not look for alarms
// while it reads the last round, which takes longer in a large job.
constexpr int64_t takeover_time(int world_size) { return 4 * kSecond + world_size * kMillisecond; }

// A node whose ranks have ended waits so long for the other nodes to end too, or for the verdict.
inline constexpr int64_t kWaitForOtherEnds = 3 * kSecond;
// Such a node has nothing else to do, and its launcher may be waiting for it.
inline constexpr int64_t kLingerTick = 20 * kMillisecond;

// It stays no longer than this. That is enough to outwait a dead leader and a successor that dies
// too, and then to call two rounds that each wait for a lost node.
constexpr int64_t longest_linger(int world_size) {
  return 2 * takeover_time(world_size) + 2 * kLostNode + 5 * kSecond;
}

// ---- The leader of the rounds

// How often it looks for alarms, and how often for the answers to a round.
inline constexpr int64_t kLeaderIdleLook = 500 * kMillisecond;
inline constexpr int64_t kLeaderBusyLook = 100 * kMillisecond;
// After this, a round is judged without the nodes that have yet to answer, and again when they do.
constexpr int64_t round_answers(int world_size) {
  return 2 * kSecond + 2 * shortest_listening(world_size);
}
// A shorter wait gets no second round, since its node raises an alarm if it lasts.
inline constexpr int64_t kWaitWorthFollowing = kSettledWait / 2;
// A wait that has had its notice is looked at again after a tenth of its length, or after this.
inline constexpr int64_t kLongWaitRecheck = 2 * kSecond;
// Ranks that make different groups are a mismatch only after five settled waits.
inline constexpr int64_t kNewGroupRecheck = 6 * kSettledWait;
// A job's folder that has not changed for days is taken for that of an old job.
inline constexpr int64_t kJobFolderTouch = kHour;

// ---- Meeting without RANKTRACE_DIR

// A call waits so long for the job's store. The watcher then gets on with its other work.
inline constexpr int64_t kStorePatience = 500 * kMillisecond;
// A store that is not there yet is tried again at this interval.
inline constexpr int64_t kStoreRetry = kSecond;
// The store may end with the leader's ranks, so they stay until the others have heard its word.
inline constexpr int64_t kWordSpreads = 600 * kMillisecond;
// Told through the store to end a hanging job, a node does so once its own ranks have waited this.
inline constexpr int64_t kOwnProofOfHang = 5 * kSecond;
// Only a wait of this length is reason enough to write into the job's working folder.
inline constexpr int64_t kWaitWorthWriting = 10 * kSecond;

// ---- Metrics and events for a fleet

// Monitoring reads the metrics about so often.
inline constexpr int64_t kMetricsRefresh = 30 * kSecond;
// Where the launcher does not say how many ranks a node has, they get so long to appear.
inline constexpr int64_t kFirstMetrics = 2 * kSecond;
// The share of time spent waiting covers the time since the last refresh.
inline constexpr int64_t kWaitRatioWindow = kMetricsRefresh;
// A failed job's metrics stay so long, for an alert to fire and be seen.
inline constexpr int64_t kStaleMetrics = kHour;
// A write that takes longer is on a file server that is down.
inline constexpr int64_t kFleetWrite = 2 * kSecond;

// ---- The command

// `run` looks so often for the verdicts of attempts that its launcher has survived.
inline constexpr int64_t kRunTick = kSecond;
// A launcher that is ending takes less than this after its last rank.
inline constexpr int64_t kLauncherExit = 5 * kSecond;
// `run` gives a watcher this beyond RANKTRACE_REPORT_SECONDS before it does the work itself.
inline constexpr int64_t kWatcherExitMargin = kSecond;
// And this beyond `longest_linger`, for saving the records before and the verdict after.
inline constexpr int64_t kLingerMargin = 3 * kSecond;
// Another node may be compiling the torch adapter in the same shared home.
inline constexpr int64_t kAdapterBuildLock = 5 * kMinute;
// `status --watch` prints at a pace that can be read.
inline constexpr int64_t kStatusRefresh = kSecond;
// A quick read shows no progress line, and a slow one does not flood the terminal.
inline constexpr int64_t kProgressDelay = 500 * kMillisecond;
inline constexpr int64_t kProgressInterval = 100 * kMillisecond;

// ---- `ranktrace doctor`

// For a program that only answers a question; a cold network disk makes even that slow.
inline constexpr int64_t kDoctorQuestion = kMinute;
// A test job's watcher needs far less after its launcher has gone.
inline constexpr int64_t kDoctorOrphans = 20 * kSecond;
// The supervisor of a test job checks its deadline so often.
inline constexpr int64_t kDoctorDeadlineTick = 100 * kMillisecond;
// Many checks take only a moment, so their ends and Ctrl-C are noticed quickly.
inline constexpr int64_t kDoctorTick = 5 * kMillisecond;

}  // namespace ranktrace::timing

// What the coordinator has its driver do. A comment names the event that an action results in.
#pragma once

#include <variant>

#include "watcher/nodes/coordinator/messages.h"

namespace ranktrace::watcher::nodes {

// Each of these is one call of the exchange.
namespace request {

struct ReadRound {};       // RoundRead
struct ReadNews {};        // NewsRead
struct ReadAttendance {};  // AttendanceRead
struct LookForCompany {};  // CompanySought

// TermClaimed
struct ClaimTerm {
  uint32_t term = 0;
};

// RoundNotSent, if it fails
struct WriteRound {
  Round round;
};

// AttendanceNotSent, if it fails
struct Attend {
  Attendance attendance;
};

// AlarmNotSent, if it fails
struct RaiseAlarm {
  Alarm alarm = Alarm::wait;
};

struct ClearAlarms {};
struct KeepAlive {};
struct Close {};

}  // namespace request

// These work on records, or print.
namespace task {

// Publishes who this node's ranks are, so that it can be named if it is lost before it answers.
struct Introduce {
  uint32_t round = 0;
};
struct WithdrawIntroduction {};

// Answered
struct Answer {
  uint32_t round = 0;
  bool with_whole_records = false;
  int rank_to_signal = kNoRank;
};

// Saved
struct SaveRecords {
  uint32_t round = 0;
};

// The round's printer is a rank of this node.
struct PrintThroughRank {
  std::string verdict;
};

// The leader has given a verdict or a notice.
struct HearSpeech {
  uint32_t round = 0;
  bool has_verdict = false;
  bool is_about_own_rank = false;
};

// Passes on to this node's monitoring what the leader has told its own.
struct FollowLeadersOutcome {};

// The rest are a leader's, and come between these two.
struct StartLeading {
  std::string printed_verdict;
};
struct StopLeading {};

// Judged. The tasks below it speak of the last judgement.
struct Judge {
  uint32_t round = 0;
};

struct TellFleetEarly {};
struct WriteVerdict {};  // VerdictWritten. Somebody else prints it.
struct Announce {};      // Announced
struct AnnounceAbort {};
struct Conclude {};  // Concluded

}  // namespace task

using Request =
    std::variant<request::ReadRound, request::ReadNews, request::ReadAttendance,
                 request::LookForCompany, request::ClaimTerm, request::WriteRound, request::Attend,
                 request::RaiseAlarm, request::ClearAlarms, request::KeepAlive, request::Close>;
using Task =
    std::variant<task::Introduce, task::WithdrawIntroduction, task::Answer, task::SaveRecords,
                 task::PrintThroughRank, task::HearSpeech, task::FollowLeadersOutcome,
                 task::StartLeading, task::StopLeading, task::Judge, task::TellFleetEarly,
                 task::WriteVerdict, task::Announce, task::AnnounceAbort, task::Conclude>;
using Action = std::variant<Request, Task>;
using Actions = std::vector<Action>;

}  // namespace ranktrace::watcher::nodes

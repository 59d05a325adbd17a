#pragma once

#include "dump/dumper.h"
#include "options/startup.h"
#include "report/graph_files.h"
#include "report/reporter.h"
#include "runtime/piece.h"

namespace hexglass {

struct ChildModel;
struct ChildLink;

// Has the host open a session of its own for a Piece's nodes: with a link on the NPU, and without on the CPU.
using OpenChild = std::function<std::shared_ptr<Executor>(const ChildModel&, const std::shared_ptr<ChildLink>&)>;

// What a session needs of the host beyond its callbacks.
struct HostServices {
  OpenChild open_child;
  // The process's own log, which outlives those of its sessions.
  Log lasting_log;
  // Keeps the host's environment, and that log, from ending.
  std::function<std::shared_ptr<const void>()> hold;
};

// What an application's session shares with its Pieces and with the child sessions that they open.
class SharedSession {
 public:
  // `registration` keeps the factory alive, since the host may unregister the library before it releases the session.
  SharedSession(const Log& log, std::shared_ptr<Registration> registration, Startup startup, HostServices host);

  // Call with the files of each graph, before any work on it. The first call checks where the session is to write.
  void open_outputs(const Log& log, const std::vector<std::filesystem::path>& inputs);

  const std::shared_ptr<Registration> registration;
  const std::shared_ptr<const qnn::Backend> backend;
  const Options options;
  const HostServices host;
  const std::shared_ptr<Outputs> outputs = std::make_shared<Outputs>();
  const std::shared_ptr<Profiler> profiler = std::make_shared<Profiler>();
  const std::shared_ptr<Tally> tally = std::make_shared<Tally>([this] { reporter.update_status(); });
  Reporter reporter;
  GraphFiles graph_files;
  RunControl run_control;
  // Null unless a dump is asked for.
  const std::shared_ptr<dump::Dumper> dumper;
  std::once_flag has_warned_of_many_shapes;

 private:
  std::shared_ptr<dump::Dumper> start_dump() const;

  bool has_opened_outputs_ = false;
};

}  // namespace hexglass

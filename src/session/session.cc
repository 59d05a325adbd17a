#include "session/session.h"

namespace hexglass {

SharedSession::SharedSession(const Log& log, std::shared_ptr<Registration> registration, Startup startup,
                             HostServices host)
    : registration(std::move(registration)),
      backend(std::move(startup.backend)),
      options(std::move(startup.options)),
      host(std::move(host)),
      reporter(options.files, outputs, backend, options.recipe.target, [this] { return tally->status(); }),
      graph_files(options.files, options.planner.compiler, *outputs),
      run_control(log, options.running, options.planner.compiler.context, backend),
      dumper(start_dump()) {
  profiler->configure(options.profiling, outputs);
}

std::shared_ptr<dump::Dumper> SharedSession::start_dump() const {
  for (const std::filesystem::path& input : options.files_read) outputs->protect(input);
  if (!options.dump) return nullptr;
  try {
    return std::make_shared<dump::Dumper>(*options.dump, registration->name, outputs);
  } catch (const std::runtime_error& error) {
    fail(ErrorCause::file, "The dump that the {} ask for cannot start: {}.", options.dump->source_text(), error.what());
  }
}

void SharedSession::open_outputs(const Log& log, const std::vector<std::filesystem::path>& inputs) {
  for (const std::filesystem::path& input : inputs) outputs->protect(input);
  if (has_opened_outputs_) return;
  with_error_fields({.stage = ErrorStage::start}, [&] {
    reporter.open(inputs.at(0));
    graph_files.open(log, *backend);
    profiler->open(log, *backend);
  });
  has_opened_outputs_ = true;
}

}  // namespace hexglass

#include "compiler/compilation.h"

#include <algorithm>

#include "base/os.h"
#include "base/outputs.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "compiler/cache.h"

namespace hexglass {
namespace {

// All that the binary depends on, besides the program. Another Hexglass may hand the same program over differently.
std::string circumstances(const qnn::Backend& backend, const CompilerSettings& settings) {
  const qnn::GraphOptions& graph = settings.graph;
  const qnn::ContextOptions& context = settings.context;
  std::string text = fmt::format("{} {} {} {} {} {} {} {} {} {} {} {} {} {}", HEXGLASS_VERSION, backend.build_id(),
                                 text_of(backend.library().path().filename()), backend.chip().soc_model, graph.vtcm_mb,
                                 graph.optimization_mode, graph.cores, graph.fp16_precision, graph.clamps_overflow,
                                 graph.monolithic_lstm, graph.matmul_lut,
                                 static_cast<int>(std::max(graph.profile_level, qnn::ProfileLevel::basic)),
                                 context.extended_udma, context.splits_graphs);
  for (const qnn::OpPackage& package : backend.options().op_packages) {
    std::error_code on_loader_path;
    text += fmt::format(
        " {} {}", package.path,
        static_cast<int64_t>(
            std::filesystem::last_write_time(path_of(package.path), on_loader_path).time_since_epoch().count()));
  }
  return text;
}

void check_schematic(const std::filesystem::path& path) try {
  const auto is_schematic = [](const std::filesystem::path& file) {
    return file_begins_with(file, "# python_pprint_graph_summary");
  };
  if (std::filesystem::exists(path)) Outputs().check(path, {"a schematic", is_schematic, /*is_written_in_place=*/true});
} catch (const Error& error) {
  fail(ErrorCause::file, "The option 'profiling_level' cannot be honoured: {}.", error.what());
}

class ProgramCompiler {
 public:
  ProgramCompiler(const Log& log, const std::shared_ptr<const qnn::Backend>& backend, const CompilerSettings& settings,
                  const Program& program, bool is_trial)
      : log_(log), backend_(backend), settings_(settings), program_(program), is_trial_(is_trial) {}

  Compilation run() const {
    // The backend cannot save a graph that has no input.
    if (settings_.cache.folder.empty() || backend_->library().id() != qnn::api::BackendId::htp ||
        program_.inputs.empty())
      return compile(nullptr);
    const CacheEntry entry(settings_.cache,
                           digest_of(hexadecimal(digest_of(program_)) + circumstances(*backend_, settings_)));
    try {
      if (std::optional<Compilation> kept = entry.read()) {
        if (!kept->failure && !is_trial_) kept->graphs = {load(kept->binary, /*keeps_binary=*/true)};
        return *kept;
      }
    } catch (const std::exception& damage) {
      log_.write(Severity::info,
                 fmt::format("The cache entry '{}' is made anew: {}", printable(text_of(entry.path())), damage.what()));
    }
    return compile(&entry);
  }

 private:
  std::shared_ptr<qnn::CompiledGraph> load(const Bytes& binary, bool keeps_binary) const {
    qnn::ContextOptions options = settings_.context;
    options.keeps_binary = keeps_binary;
    const auto context = std::make_shared<qnn::Context>(log_, backend_, options, binary, settings_.graph.profile_level);
    const qnn::StoredGraph stored = backend_->system().read(log_, binary).graphs.at(0);
    const qnn::Endpoints ours = qnn::endpoints_of(program_);
    const auto in_order = [](const std::vector<qnn::Endpoint>& endpoints,
                             const std::vector<qnn::StoredTensor>& tensors) {
      return std::ranges::equal(endpoints, tensors, {}, &qnn::Endpoint::name, &qnn::StoredTensor::name);
    };
    if (!in_order(ours.inputs, stored.inputs) || !in_order(ours.outputs, stored.outputs)) {
      fail("The backend has saved a graph with other inputs or outputs than it was given.");
    }
    return std::make_shared<qnn::CompiledGraph>(log_, context, stored, ours, settings_.graph);
  }

  Compilation compile(const CacheEntry* entry) const {
    qnn::GraphOptions options = settings_.graph;
    // A later session may ask for the estimate.
    if (entry != nullptr) options.profile_level = std::max(options.profile_level, qnn::ProfileLevel::basic);
    // For an op trace the compiler writes <name>_schematic.bin, and each graph needs its own.
    const bool is_traced = options.profile_level == qnn::ProfileLevel::optrace;
    const std::string name = "partition" + (is_traced ? "_" + hexadecimal(digest_of(program_)).substr(0, 8) : "");
    if (is_traced) check_schematic(name + "_schematic.bin");
    const bool makes_binary = !is_trial_ && (entry != nullptr || settings_.reloads || settings_.exports);
    Compilation result =
        compile_into(log_, new_context(), options, {{name, &program_, options.optimization_mode}}, makes_binary);
    const bool is_wanted = !result.failure && !is_trial_;
    try {
      if (is_wanted && settings_.reloads) result.graphs = {load(result.binary, /*keeps_binary=*/false)};
    } catch (const qnn::CallFailed& failure) {
      throw failure.explained("The backend cannot load the graph that it has saved.");
    }
    // Without a reason in its lines, a failure may be a lack of memory that will pass.
    if (entry != nullptr && (is_wanted || (result.failure && !qnn::telling_lines(result.failure->lines()).empty()))) {
      entry->write(log_, result);
    }
    return result;
  }

  std::shared_ptr<qnn::Context> new_context() const try {
    return std::make_shared<qnn::Context>(log_, backend_, settings_.context);
  } catch (const qnn::CallFailed& failure) {
    throw failure.explained("The backend cannot start a new graph.");
  }

  const Log& log_;
  const std::shared_ptr<const qnn::Backend>& backend_;
  const CompilerSettings& settings_;
  const Program& program_;
  bool is_trial_;
};

}  // namespace

Compilation compile_into(const Log& log, const std::shared_ptr<qnn::Context>& context, qnn::GraphOptions options,
                         const std::vector<NamedProgram>& programs, bool makes_binary) {
  Compilation result;
  try {
    for (const NamedProgram& each : programs) {
      options.optimization_mode = each.optimization_mode;
      const auto graph = std::make_shared<qnn::CompiledGraph>(log, context, each.name, *each.program, options);
      result.graphs.push_back(graph);
      result.weights_seconds += graph->weights_seconds();
      result.estimate = qnn::estimate_in(graph->preparation().back().events);
    }
  } catch (const qnn::CallFailed& failure) {
    if (qnn::api::is_system_fault(failure.code()))
      throw failure.explained("The backend has failed while compiling, for a reason that lies in no node. Try again.");
    result.failure = failure;
    return result;
  }
  try {
    if (makes_binary) result.binary = context->binary(log);
  } catch (const qnn::CallFailed& failure) {
    throw failure.explained("The backend cannot save the compiled graph.");
  }
  return result;
}

Compilation compile_alone(const Log& log, const std::shared_ptr<const qnn::Backend>& backend,
                          const CompilerSettings& settings, const Program& program, bool is_trial) {
  if (program.outputs.empty()) return {};
  const Stopwatch stopwatch;
  Compilation result = ProgramCompiler(log, backend, settings, program, is_trial).run();
  if (!settings.exports) result.binary = {};
  os::return_free_memory();
  result.seconds = stopwatch.seconds();
  return result;
}

}  // namespace hexglass

// The tables that ONNX Runtime's own dumper writes, with a Session column so that sessions do not overwrite each other.
#include <sqlite3.h>

#include <set>
#include <variant>

#include "base/error.h"
#include "base/os.h"
#include "dump/store.h"

namespace hexglass::dump {
namespace {

constexpr const char* kSchema = R"(
  BEGIN IMMEDIATE;
  PRAGMA user_version = 1;
  CREATE TABLE IF NOT EXISTS Sessions (Session INTEGER PRIMARY KEY);
  CREATE TABLE IF NOT EXISTS Nodes (
    Session INTEGER, ExecutionCounter INTEGER, Name TEXT, OpType TEXT, Assignment TEXT,
    PRIMARY KEY (Session, ExecutionCounter));
  CREATE TABLE IF NOT EXISTS Tensors (
    Session INTEGER, Step INTEGER, Name TEXT, Value TensorProto, DeviceType TEXT, TracedProducer TEXT,
    TracedConsumers TEXT, PRIMARY KEY (Session, Step, Name));
  INSERT INTO Sessions DEFAULT VALUES;
  COMMIT;)";

// SQLite is loaded only when it is asked for, so that the plugin does not depend on it.
#define HEXGLASS_SQLITE(name) reinterpret_cast<decltype(&sqlite3_##name)>(library_.symbol("sqlite3_" #name))

class Database {
 public:
  struct Blob {
    std::string_view bytes;
  };
  using Argument = std::variant<int64_t, std::string_view, Blob>;

  explicit Database(const std::filesystem::path& path) : path_(path), handle_(nullptr, HEXGLASS_SQLITE(close)) {
    if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path());
    sqlite3* handle = nullptr;
    const int status = HEXGLASS_SQLITE(open)(text_of(path).c_str(), &handle);
    handle_.reset(handle);
    check(status);
    // Another session may be in the middle of a slow run.
    HEXGLASS_SQLITE(busy_timeout)(handle, INT32_MAX);
  }

  void script(const char* sql) { check(HEXGLASS_SQLITE(exec)(handle_.get(), sql, nullptr, nullptr, nullptr)); }
  void roll_back() noexcept { HEXGLASS_SQLITE(exec)(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr); }
  int64_t last_row() { return HEXGLASS_SQLITE(last_insert_rowid)(handle_.get()); }

  void execute(const char* sql, const std::vector<Argument>& arguments) {
    sqlite3_stmt* raw = nullptr;
    check(HEXGLASS_SQLITE(prepare_v2)(handle_.get(), sql, -1, &raw, nullptr));
    const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> statement(raw, HEXGLASS_SQLITE(finalize));
    for (int i = 0; i < std::ssize(arguments); ++i) check(bind(raw, i + 1, arguments[i]));
    check(HEXGLASS_SQLITE(step)(raw));
  }

 private:
  int bind(sqlite3_stmt* statement, int position, const Argument& argument) {
    if (const auto* number = std::get_if<int64_t>(&argument))
      return HEXGLASS_SQLITE(bind_int64)(statement, position, *number);
    if (const auto* blob = std::get_if<Blob>(&argument)) {
      return HEXGLASS_SQLITE(bind_blob64)(statement, position, blob->bytes.data(), blob->bytes.size(), SQLITE_STATIC);
    }
    const auto text = std::get<std::string_view>(argument);
    return HEXGLASS_SQLITE(bind_text64)(statement, position, text.data(), text.size(), SQLITE_STATIC, SQLITE_UTF8);
  }

  void check(int status) {
    if (status != SQLITE_OK && status != SQLITE_DONE)
      fail("cannot write '{}': {}", text_of(path_), HEXGLASS_SQLITE(errmsg)(handle_.get()));
  }

  const os::SharedLibrary library_ = os::sqlite_library();
  const std::filesystem::path path_;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> handle_;
};

#undef HEXGLASS_SQLITE

// SQLite is asked, since closing the file in any other way would drop the locks that other sessions hold on it.
bool is_dump_database(const std::filesystem::path& path) try {
  Database(path).script("SELECT Session, TracedProducer FROM Sessions JOIN Tensors USING (Session) LIMIT 0");
  return true;
} catch (const Error&) {
  return false;
}

// An absolute path, so that SQLite cannot take the name for a URI.
std::filesystem::path database_path(const Settings& settings) {
  return std::filesystem::absolute(path_of(fmt::format("{}-pid{}.db", settings.database_prefix, os::process_id())));
}

class SqliteStore : public Store {
 public:
  SqliteStore(const std::filesystem::path& path, std::string provider)
      : database_(path), provider_(std::move(provider)) {
    database_.script(kSchema);
    session_ = database_.last_row();
  }

  void begin(int64_t step) override {
    step_ = step;
    written_.clear();
    database_.script("BEGIN IMMEDIATE");
  }

  void put(const DumpedNode& node, const Edge& edge, bool is_input, const Constant& value) override {
    const int64_t counter = counters_.emplace(&node, counters_.size()).first->second;
    database_.execute("INSERT OR IGNORE INTO Nodes VALUES (?, ?, ?, ?, ?)",
                      {session_, counter, node.name, node.op_type, provider_});
    if (written_.insert(edge.name).second) {
      const std::string message = tensor_proto(edge.name, value);
      database_.execute("INSERT OR IGNORE INTO Tensors VALUES (?, ?, ?, ?, 'NPU', NULLIF(?, ''), NULL)",
                        {session_, step_, edge.name, Database::Blob{message}, edge.producer});
    }
    if (!is_input) return;
    database_.execute(
        "UPDATE Tensors SET TracedConsumers = COALESCE(TracedConsumers || ';', '') || ? "
        "WHERE Session = ? AND Step = ? AND Name = ?",
        {node.name, session_, step_, edge.name});
  }

  void commit() override { database_.script("COMMIT"); }

  void abandon() noexcept override { database_.roll_back(); }

 private:
  Database database_;
  const std::string provider_;
  int64_t session_ = 0;
  int64_t step_ = 0;
  std::set<std::string> written_;
  std::map<const DumpedNode*, int64_t> counters_;
};

}  // namespace

std::unique_ptr<Store> sqlite_store(const Settings& settings, const std::string& provider, const Outputs& outputs) {
  const std::filesystem::path path = database_path(settings);
  outputs.check(path, {"the database of a dump", is_dump_database});
  return std::make_unique<SqliteStore>(path, provider);
}

}  // namespace hexglass::dump

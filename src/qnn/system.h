// Qualcomm's system library, which reads context binaries without loading them.
#pragma once

#include "base/bytes.h"
#include "qnn/chips.h"
#include "qnn/library.h"

namespace hexglass::qnn {

struct StoredTensor {
  std::string name;
  uint32_t id;
  api::DataType data_type;
  std::vector<uint32_t> dimensions;
  std::optional<api::ScaleOffset> encoding;
  bool is_dynamic;

  size_t element_size() const;
  uint64_t element_count() const;
  // "float32", "ufixed8"
  std::string type_name() const;
};

struct StoredGraph {
  std::string name;
  std::vector<StoredTensor> inputs, outputs;
  uint64_t spill_fill_bytes = 0;
  int vtcm_mb = 0;
};

// A context binary, and what it says of itself. Old formats give 0 for the chip.
struct Binary {
  Bytes bytes;
  std::string build_id;
  int soc_model = 0;
  int arch = 0;
  std::vector<StoredGraph> graphs;
  // Whether its format lets the backend ask for the weights piece by piece.
  bool can_be_mapped = false;

  // "SM8650 (v75)"
  std::string chip_label() const;
  // Why that chip cannot run it, as a clause.
  std::optional<std::string> obstacle_for(const Chip& chip) const;
};

class System : public Interface {
 public:
  explicit System(const std::filesystem::path& path);

  // Throws CallFailed for bytes that are no whole binary.
  Binary read(const Log& log, const Bytes& bytes) const;
  // The binaries in `bytes`: one, or one for each chip if they are an archive.
  std::vector<Binary> read_all(const Log& log, const Bytes& bytes) const;

  // An archive is what Qualcomm calls a DLC.
  Owned new_archive(const Log& log) const;
  Bytes archive_bytes(const Log& log, const Owned& archive) const;
};

}  // namespace hexglass::qnn

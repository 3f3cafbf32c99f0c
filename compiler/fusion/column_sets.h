// What is known of each instruction of a kernel in each column of a Jacobian, which is the kernel's
// last loop.
#pragma once

#include "lamina/compiler/fusion/kernel.h"

namespace lamina::internal::fusion {

// Which known zeros an instruction may drop.
enum class Zeros : uint8_t {
  kNone,
  kOfSums,      // It computes a derivative.
  kOfProducts,  // It does, and is no product that the user wrote, so a zero factor wins too.
};

class ColumnSets {
 public:
  // `zeros` has an entry for each instruction of the kernel's body.
  ColumnSets(const FusedKernel& kernel, const std::vector<Zeros>& zeros, ir::Target target);

  bool varies(int id) const { return id != ir::kNone && varies_[id]; }
  // The bits of its value in each column. It is empty unless they are all constants.
  const std::vector<int64_t>& known(int id) const { return known_[id]; }
  // The set of the columns in which a value that varies may be other than zero.
  int set_of(int id) const { return set_of_[id]; }
  int set_count() const { return static_cast<int>(sets_.size()); }
  bool meets(int set, int64_t first, int64_t last) const;

 private:
  using Set = std::vector<bool>;

  int intern(Set set);
  int combined(int a, int b, bool both);
  std::optional<int64_t> constant_at(const ir::Access& access, ir::Kind kind, int64_t offset);
  void evaluate(int id);
  int nonzero_columns(int id, Zeros zeros);

  const FusedKernel& kernel_;
  const ir::Function& body_;
  const int64_t count_;
  ir::Builder folder_;
  std::vector<bool> varies_;
  std::vector<std::vector<int64_t>> known_;
  std::vector<int> set_of_;
  std::vector<Set> sets_;
  HashMap<Set, int> numbers_;
  HashMap<std::tuple<int, int, bool>, int> combinations_;
};

// Whether the instruction's immediate names an Access.
bool has_access(ir::Op op);

}  // namespace lamina::internal::fusion

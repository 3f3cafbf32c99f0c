// The collective primitives, with their rules, and the public ops on them. All are linear, all work
// along dim 0, and the transpose of each is another.
#include "lamina/distributed/communicator.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
namespace internal {
namespace {

struct CollectiveAttributes {
  std::shared_ptr<Communicator> group;
  Transfer transfer;

  static void fields(auto& field, auto&... a) {
    field("group", a.group...);
    field("kind", a.transfer.kind...);
    field("to", a.transfer.to...);
    field("from", a.transfer.from...);
    field("rows", a.transfer.rows...);
  }
  void list(AttributeList& out) const {
    out.add("ranks", group->size());
    if (transfer.to != Transfer::kNobody) out.add("to", transfer.to);
    if (transfer.from != Transfer::kNobody) out.add("from", transfer.from);
  }
};

Tensor communicate(const Tensor& x, const CollectiveAttributes& attributes);

TensorList transpose_collective(const TransposeCall& call) {
  constexpr Transfer::Kind kTransposes[] = {Transfer::kAllReduce, Transfer::kReduceScatter,
                                            Transfer::kAllGather, Transfer::kReduce,
                                            Transfer::kBroadcast, Transfer::kExchange};
  const auto& [group, forth] = call.get<CollectiveAttributes>();
  const SymInt rows = forth.kind == Transfer::kExchange ? call.x().size(0) : SymInt(0);
  return results(communicate(call.cotangent(),
                             {group, {kTransposes[forth.kind], forth.from, forth.to, rows}}));
}

// The whole batch is one message.
TensorList batch_collective(const BatchCall& call) {
  if (call.x().dim() == 1) return again(call, {call.x()});
  return results(movedim(again(call, {movedim(call.x(), 0, 1)})[0], 1, 0));
}

constexpr Primitive collective(Transfer::Kind kind) {
  return {
      .name = Transfer::kNames[kind],
      .family = Family::kOpaque,
      .jvp = linear_jvp,
      .transpose = transpose_collective,
      .batch = batch_collective,
      .infer_opaque = [](const Call& call) -> TypeList {
        const auto& [group, transfer] = call.get<CollectiveAttributes>();
        return {group->infer(transfer, call.x().type())};
      },
      // Unlike a kernel, this runs for an empty tensor too.
      .run =
          [](const Call& call) {
            const auto& [group, transfer] = call.get<CollectiveAttributes>();
            return results(group->run(transfer, call.x()));
          },
      .communicates = true,
  };
}

constinit const Primitive kCollectives[] = {
    collective(Transfer::kAllReduce),     collective(Transfer::kAllGather),
    collective(Transfer::kReduceScatter), collective(Transfer::kBroadcast),
    collective(Transfer::kReduce),        collective(Transfer::kExchange)};

Tensor communicate(const Tensor& x, const CollectiveAttributes& attributes) {
  if (x.is_complex()) return from_pairs(communicate(as_pairs(x), attributes));
  const Transfer& transfer = attributes.transfer;
  // MPI cannot add narrow floats, NCCL cannot add int16, and Open MPI's vector sums of narrow
  // integers saturate where Lamina's wrap.
  DType carried = x.dtype();
  if (transfer.sums() && carried != DType::kBool && element_size(carried) < 4)
    carried = is_floating_point(carried) ? DType::kFloat32 : DType::kInt32;
  const Tensor sent = x.to(carried);
  return dispatch_all(kCollectives[transfer.kind], {sent}, attributes)[0].to(x.dtype());
}

Tensor along(Transfer::Kind kind, const Tensor& x, const distributed::Group& group, int64_t dim) {
  const char* op = Transfer::kNames[kind];
  if (x.dim() == 0) fail(op, ": ", x.type(), " has no dims. Use unsqueeze().");
  dim = normalize_dim(op, dim, x);
  const Tensor y = communicate(movedim(x, dim, 0), {group.communicator(), {kind}});
  return contiguous(movedim(y, 0, dim));
}

int checked_rank(const char* op, std::optional<int> rank, const distributed::Group& group) {
  if (rank && (*rank < 0 || *rank >= group.size()))
    fail<IndexError>(op, ": there is no rank ", *rank, " in a group of ", group.size());
  return rank.value_or(Transfer::kNobody);
}

}  // namespace
}  // namespace internal

namespace distributed {
using namespace internal;

Tensor all_reduce(const Tensor& x, const Group& group, Reduction reduction) {
  // Gathering first treats NaNs and ties as amax and amin do, which MPI does not promise.
  if (reduction == Reduction::kMax) return amax(all_gather(x.unsqueeze(0), group), 0);
  if (reduction == Reduction::kMin) return amin(all_gather(x.unsqueeze(0), group), 0);
  const CollectiveAttributes attributes = {group.communicator(), {Transfer::kAllReduce}};
  if (reduction == Reduction::kSum) return communicate(x, attributes);
  if (!has_derivative(x.dtype()))
    fail("all_reduce: a mean needs floating point, and got ", x.type(), ". Convert it with to().");
  const Tensor wide = element_size(x.dtype()) < 4 ? x.to(DType::kFloat32) : x;
  return (communicate(wide, attributes) / group.size()).to(x.dtype());
}

Tensor all_gather(const Tensor& x, const Group& group, int64_t dim) {
  return along(Transfer::kAllGather, x, group, dim);
}

Tensor reduce_scatter(const Tensor& x, const Group& group, int64_t dim) {
  return along(Transfer::kReduceScatter, x, group, dim);
}

Tensor broadcast(const Tensor& x, const Group& group, int root) {
  checked_rank("broadcast", root, group);
  return communicate(x, {group.communicator(), {Transfer::kBroadcast, root, root}});
}

Tensor exchange(const Tensor& x, const Group& group, const Neighbours& neighbours) {
  if (x.dim() == 0) {
    if (neighbours.rows) fail("exchange: ", x.type(), " has no rows");
    return exchange(x.unsqueeze(0), group, neighbours).squeeze(0);
  }
  const SymInt rows = neighbours.rows.value_or(x.size(0));
  if (rows < 0) fail("exchange: rows must not be negative, and is ", rows);
  return communicate(x, {group.communicator(),
                         {Transfer::kExchange, checked_rank("exchange", neighbours.to, group),
                          checked_rank("exchange", neighbours.from, group), rows}});
}

}  // namespace distributed
}  // namespace lamina

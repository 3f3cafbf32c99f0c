#include "lamina/distributed/notice.h"

#include <algorithm>
#include <ostream>

namespace lamina::internal {
namespace {

bool have_like_rows(const Notice& a, const Notice& b) {
  return a.dtype == b.dtype && a.dims == b.dims && a.row_hash == b.row_hash;
}

}  // namespace

Notice::Notice(const Transfer& transfer, const TensorType& x)
    : kind(transfer.kind),
      to(transfer.to),
      from(transfer.from),
      rows(transfer.rows),
      dtype(static_cast<int64_t>(x.dtype)),
      on_gpu(x.device != Device::cpu() ? 1 : 0),
      dims(rank(x.shape)) {
  for (int64_t d = 0; d < dims; ++d) {
    const int64_t size = x.shape[d];
    if (d < kListedDims) sizes[d] = size;
    if (d > 0) row_hash = (row_hash ^ static_cast<uint64_t>(size)) * 0x100000001b3;
  }
}

std::ostream& operator<<(std::ostream& out, const Notice& notice) {
  const int64_t listed = std::min(notice.dims, Notice::kListedDims);
  out << Transfer::kNames[notice.kind] << " of " << static_cast<DType>(notice.dtype)
      << Shape(notice.sizes, notice.sizes + listed);
  if (notice.dims > listed) out << " and " << notice.dims - listed << " more dims";
  if (notice.on_gpu != 0) out << " on a GPU";
  if (notice.kind != Transfer::kExchange)
    return notice.to == Transfer::kNobody ? out : out << " with root " << notice.to;
  if (notice.to != Transfer::kNobody) out << " to rank " << notice.to;
  if (notice.from == Transfer::kNobody) return out << ", expecting nothing";
  return out << ", expecting " << notice.rows << " rows from rank " << notice.from;
}

std::optional<int64_t> find_mismatch(const std::vector<Notice>& all, int64_t r) {
  const Notice& own = all[r];
  if (own.kind != all[0].kind || own.on_gpu != all[0].on_gpu) return 0;
  if (own.kind != Transfer::kExchange) {
    const bool same =
        have_like_rows(own, all[0]) && own.sizes[0] == all[0].sizes[0] && own.to == all[0].to;
    return same ? std::nullopt : std::optional<int64_t>(0);
  }
  if (own.from != Transfer::kNobody && all[own.from].to != r) return own.from;
  if (own.to == Transfer::kNobody) return std::nullopt;
  const Notice& peer = all[own.to];
  const bool same = peer.from == r && have_like_rows(own, peer) && own.sizes[0] == peer.rows;
  return same ? std::nullopt : std::optional(own.to);
}

}  // namespace lamina::internal

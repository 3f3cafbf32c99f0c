#include "lamina/lamina.h"
#include "lamina/test/conformance/op_table.h"

namespace lamina::conformance {

std::vector<Op> complex_ops() {
  return {
      op("complex(real, imag)", complex),
      op("polar(abs, angle)", polar),
      op("real(input)", real),
      op("imag(input)", imag),
      op("view_as_real(input)", view_as_real),
      op("view_as_complex(input)", view_as_complex),
      op("conj(input)", conj),
      op("angle(input)", angle),
      op("sgn(input)", sgn),
      op("vdot(input, other)", vdot),
      op(R"(fft(input, n=null, dim=-1, norm="backward"))", fft),
      op(R"(fft2(input, s=null, dim=[-2,-1], norm="backward"))", fft2),
      op(R"(fftn(input, s=null, dim=null, norm="backward"))", fftn),
      op(R"(ifft(input, n=null, dim=-1, norm="backward"))", ifft),
      op(R"(ifft2(input, s=null, dim=[-2,-1], norm="backward"))", ifft2),
      op(R"(ifftn(input, s=null, dim=null, norm="backward"))", ifftn),
      op(R"(rfft(input, n=null, dim=-1, norm="backward"))", rfft),
      op(R"(rfft2(input, s=null, dim=[-2,-1], norm="backward"))", rfft2),
      op(R"(rfftn(input, s=null, dim=null, norm="backward"))", rfftn),
      op(R"(irfft(input, n=null, dim=-1, norm="backward"))", irfft),
      op(R"(irfft2(input, s=null, dim=[-2,-1], norm="backward"))", irfft2),
      op(R"(irfftn(input, s=null, dim=null, norm="backward"))", irfftn),
      op(R"(hfft(input, n=null, dim=-1, norm="backward"))", hfft),
      op(R"(hfft2(input, s=null, dim=[-2,-1], norm="backward"))", hfft2),
      op(R"(hfftn(input, s=null, dim=null, norm="backward"))", hfftn),
      op(R"(ihfft(input, n=null, dim=-1, norm="backward"))", ihfft),
      op(R"(ihfft2(input, s=null, dim=[-2,-1], norm="backward"))", ihfft2),
      op(R"(ihfftn(input, s=null, dim=null, norm="backward"))", ihfftn),
      op("fftshift(input, dim=null)", fftshift),
      op("ifftshift(input, dim=null)", ifftshift),
  };
}

}  // namespace lamina::conformance

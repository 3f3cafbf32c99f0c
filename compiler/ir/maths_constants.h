// Written by tools/fit_polynomials.py. Coefficients begin with the lowest power.
#pragma once

namespace lamina::internal::ir {

// clang-format off
// exp(r) = 1 + r + r^2 P(r), with a relative error of 2^-25.8.
inline constexpr double kExp32[] = {
    0x1.fffffep-2, 0x1.5554bp-3, 0x1.555676p-5, 0x1.1227fep-7, 0x1.6bebdp-10,
};
// exp(r) = 1 + r + r^2 P(r), with a relative error of 2^-54.8.
inline constexpr double kExp64[] = {
    0x1.0000000000005p-1, 0x1.5555555555539p-3, 0x1.555555555225bp-5, 0x1.111111111908ap-7,
    0x1.6c16c17ef5808p-10, 0x1.a01a0174dd199p-13, 0x1.a019a71c757bbp-16, 0x1.71de884546e8fp-19,
    0x1.28a236bafea09p-22, 0x1.ae6bba816bfe9p-26,
};
// r coth(r) = 1 + r^2 P(r^2), with a relative error of 2^-28.7.
inline constexpr double kCoth32[] = {
    0x1.55551ep-2, -0x1.6aa42ap-6,
};
// r coth(r) = 1 + r^2 P(r^2), with a relative error of 2^-59.7.
inline constexpr double kCoth64[] = {
    0x1.555555555553ep-2, -0x1.6c16c16beb828p-6, 0x1.1566aaf12e468p-9, -0x1.bbd41918b5b43p-13,
    0x1.63750cc829f7ap-16,
};
// sin(r) = r + r^3 P(r^2), with a relative error of 2^-27.3.
inline constexpr double kSin32[] = {
    -0x1.555544p-3, 0x1.1106ap-7, -0x1.990ef4p-13,
};
// sin(r) = r + r^3 P(r^2), with a relative error of 2^-56.9.
inline constexpr double kSin64[] = {
    -0x1.5555555555546p-3, 0x1.111111110f3bdp-7, -0x1.a01a019b782bdp-13, 0x1.71de34f164632p-19,
    -0x1.ae5dfc3b30b9bp-26, 0x1.5d7412b64c899p-33,
};
// cos(r) = 1 + r^2 P(r^2), with a relative error of 2^-28.2.
inline constexpr double kCos32[] = {
    -0x1p-1, 0x1.55553ap-5, -0x1.6c0704p-10, 0x1.98df8cp-16,
};
// cos(r) = 1 + r^2 P(r^2), with a relative error of 2^-57.0.
inline constexpr double kCos64[] = {
    -0x1p-1, 0x1.5555555555533p-5, -0x1.6c16c16c133b8p-10, 0x1.a01a019a8b0d9p-16,
    -0x1.27e4f6c2dfcc2p-22, 0x1.1ee92ad91a1e6p-29, -0x1.8f54e3c6d88e2p-37,
};
// log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2), with a relative error of 2^-30.1.
inline constexpr double kLog32[] = {
    0x1.55557ap-1, 0x1.995eb2p-2, 0x1.31e3e8p-2,
};
// log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2), with a relative error of 2^-58.9.
inline constexpr double kLog64[] = {
    0x1.5555555555592p-1, 0x1.999999997fd1bp-2, 0x1.24924941fba58p-2, 0x1.c71c51ffdcf0ep-3,
    0x1.746640fffbe5dp-3, 0x1.39a181db43b16p-3, 0x1.2f07b8832038fp-3,
};
// -log(erfc(a)) = a + a P(a), up to 4, with a relative error of 2^-27.0.
inline constexpr double kErf32[] = {
    0x1.06eba8p-3, 0x1.45f308p-1, 0x1.a4f37ep-4, -0x1.39396ap-6, -0x1.095c02p-12, 0x1.d7b132p-10,
    -0x1.845654p-11, 0x1.5f3e1ep-13, -0x1.664ad8p-16, 0x1.405d0ep-20,
};
// -log(erfc(a)) = a + a P(a), up to 6, with a relative error of 2^-56.0.
inline constexpr double kErf64[] = {
    0x1.06eba8214db68p-3, 0x1.45f306dc9c89ap-1, 0x1.a4f4e2a1b1b19p-4, -0x1.39668593b51cap-6,
    -0x1.b6b68cd91f85ep-13, 0x1.bca67cc264efcp-10, -0x1.356559e67a4b1p-11, 0x1.b230b3680add4p-16,
    0x1.0e7c22bee1a15p-14, -0x1.f2925e1d8b731p-16, 0x1.c7d02e6b04ca3p-19, 0x1.7e7251acc2a4fp-19,
    -0x1.d761d969ec874p-20, 0x1.75be83fa8d5fep-22, 0x1.1649958473b88p-23, -0x1.27ef009ac4b77p-23,
    0x1.13378f7fd8911p-24, -0x1.5ea52a0b8b8ffp-26, 0x1.4d68f124dd53dp-28, -0x1.e2c546c6856bap-31,
    0x1.0825a99589e16p-33, -0x1.a88a6be1440cep-37, 0x1.d976a088abf7dp-41, -0x1.477d416cb7cdbp-45,
    0x1.a73c9356bf0cp-51,
};
// erfc(a) exp(a^2) (a + 2) = P((a - 2) / (a + 2)), with a relative error of 2^-24.3.
inline constexpr double kErfc32[] = {
    0x1.058672p+0, -0x1.5fd38ep-1, 0x1.1e2dc8p-2, -0x1.2a7b9ap-5, -0x1.604d3ap-6, 0x1.a5bc5ep-8,
    0x1.8ed4dp-9, -0x1.7cceaap-11, -0x1.15635ap-11, -0x1.886bb2p-15,
};
// erfc(a) exp(a^2) (a + 4) = P((a - 4) / (a + 4)), with a relative error of 2^-53.8.
inline constexpr double kErfc64[] = {
    0x1.18932bf08e154p+0, -0x1.f3fe31ecb49c3p-1, 0x1.8be202d26c727p-1, -0x1.14eacb1ad0195p-1,
    0x1.52cac2370f233p-2, -0x1.645fd8a4c9a12p-3, 0x1.38dbd2c9355c5p-4, -0x1.b00c0525ac4dep-6,
    0x1.908f46ebf3573p-8, -0x1.269b60596ec37p-12, -0x1.dd282fe32e551p-12, 0x1.72ce3fcfd2454p-13,
    -0x1.e80f40cf1d533p-19, -0x1.3c7f120bd2d0dp-16, 0x1.3b31a93bd1957p-18, 0x1.8087f4d93ea7dp-20,
    -0x1.c78e3ac85107p-21, -0x1.751d55f17a1bdp-24, 0x1.0b0c504713c12p-23, 0x1.4a5d701d43616p-27,
    -0x1.db8dfe930e3aap-27, -0x1.7c3a8a4b2959dp-29,
};
// log2((1 + s) / (1 - s)) = s P(s^2), with a relative error of 2^-37.8.
inline constexpr double kPowLog32[] = {
    0x1.71547652bee79p+1, 0x1.ec709d1233c06p-1, 0x1.277780565d07fp-1, 0x1.a58d57e868056p-2,
    0x1.5cebb2c12bfe8p-2,
};
// 2^r = 1 + r P(r), with a relative error of 2^-28.9.
inline constexpr double kPowExp32[] = {
    0x1.62e430aecac7bp-1, 0x1.ebfbdc33aacdfp-3, 0x1.c6aee8ac187f4p-5, 0x1.3b2d5189c775bp-7,
    0x1.5f3e50d049a63p-10, 0x1.41f94b52601a7p-13,
};
// log((2 + u) / (2 - u)) = u + u^3 / 12 + u^5 P(u^2), with a relative error of 2^-65.6.
inline constexpr double kPowLog64[] = {
    0x1.9999999999b3p-7, 0x1.2492492457ccbp-9, 0x1.c71c722d74846p-12, 0x1.745ce9ddf7377p-14,
    0x1.3b1eed1d166a4p-16, 0x1.0f7fce7639e63p-18, 0x1.0e43bb227022cp-20,
};

// log(2), in parts of [16, 24] bits.
inline constexpr double kLn2Parts32[] = {
    0x1.62e4p-1, 0x1.7f7d1cp-20,
};
// log(2), in parts of [42, 53] bits.
inline constexpr double kLn2Parts64[] = {
    0x1.62e42fefa38p-1, 0x1.ef35793c7673p-45,
};
// pi / 2, in parts of [24, 24, 24] bits.
inline constexpr double kHalfPiParts32[] = {
    0x1.921fb4p+0, 0x1.4442dp-24, 0x1.84698ap-48,
};
// pi / 2, in parts of [53, 53, 53] bits.
inline constexpr double kHalfPiParts64[] = {
    0x1.921fb54442d18p+0, 0x1.1a62633145c06p-54, 0x1.c1cd129024e09p-107,
};
// pi / 2, in parts of [33, 53] bits.
inline constexpr double kHalfPiShortParts32[] = {
    0x1.921fb544p+0, 0x1.0b4611a626331p-34,
};
// pi / 2, in parts of [33, 20, 33, 53] bits.
inline constexpr double kHalfPiShortParts64[] = {
    0x1.921fb544p+0, 0x1.0b46p-34, 0x1.1a626331p-54, 0x1.1701b839a252p-88,
};
// 1 / 12, in parts of [53, 53] bits.
inline constexpr double kTwelfthParts[] = {
    0x1.5555555555555p-4, 0x1.5555555555555p-58,
};
// clang-format on

}  // namespace lamina::internal::ir

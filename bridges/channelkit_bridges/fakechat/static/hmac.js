// HMAC (RFC 2104) with SHA-256 (FIPS 180-4). Browsers offer their own only on HTTPS and loopback, and the page
// also has to work over plain HTTP on a private network.

const BLOCK_BYTES = 64;

const PRIMES = [];
for (let number = 2; PRIMES.length < 64; number++) {
  if (PRIMES.every((prime) => number % prime !== 0)) PRIMES.push(number);
}
// The standard defines its constants as the first 32 bits of the fractional parts of these roots.
const fractionBits = (root) => Math.floor((root % 1) * 2 ** 32);
const FIRST_STATE = PRIMES.slice(0, 8).map((prime) => fractionBits(Math.sqrt(prime)));
const ROUND_CONSTANTS = PRIMES.map((prime) => fractionBits(Math.cbrt(prime)));

const rotate = (word, bits) => (word >>> bits) | (word << (32 - bits));

function sha256(bytes) {
  const padded = new Uint8Array(Math.ceil((bytes.length + 9) / BLOCK_BYTES) * BLOCK_BYTES);
  const input = new DataView(padded.buffer);
  padded.set([...bytes, 0x80]);
  input.setUint32(padded.length - 4, bytes.length * 8);

  let state = FIRST_STATE;
  for (let start = 0; start < padded.length; start += BLOCK_BYTES) {
    const words = new Uint32Array(64);
    for (let i = 0; i < 16; i++) words[i] = input.getUint32(start + 4 * i);
    for (let i = 16; i < 64; i++) {
      const [x, y] = [words[i - 15], words[i - 2]];
      words[i] = words[i - 16] + (rotate(x, 7) ^ rotate(x, 18) ^ (x >>> 3)) + words[i - 7] + (rotate(y, 17) ^ rotate(y, 19) ^ (y >>> 10));
    }
    let [a, b, c, d, e, f, g, h] = state;
    for (let i = 0; i < 64; i++) {
      const t1 = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) + ROUND_CONSTANTS[i] + words[i];
      const t2 = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      [a, b, c, d, e, f, g, h] = [(t1 + t2) | 0, a, b, c, (d + t1) | 0, e, f, g];
    }
    state = [a, b, c, d, e, f, g, h].map((word, i) => (word + state[i]) | 0);
  }
  return state.flatMap((word) => [24, 16, 8, 0].map((shift) => (word >>> shift) & 0xff));
}

export const hex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");

/** Takes two strings and returns hexadecimal digits, like `sign` in credentials.py. */
export function sign(secret, message) {
  const [secretBytes, messageBytes] = [secret, message].map((text) => new TextEncoder().encode(text));
  const key = new Uint8Array(BLOCK_BYTES);
  key.set(secretBytes.length > BLOCK_BYTES ? sha256(secretBytes) : secretBytes);
  const inner = sha256([...key.map((byte) => byte ^ 0x36), ...messageBytes]);
  return hex(sha256([...key.map((byte) => byte ^ 0x5c), ...inner]));
}

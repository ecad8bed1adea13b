// Computes the signatures with which the page signs in: HMAC (RFC 2104) with SHA-256 (FIPS 180-4).
// Browsers offer their own implementation only on HTTPS and loopback, and the page also has to work over plain HTTP on
// a private network.

const BLOCK_BYTES = 64;

const PRIMES = [];
for (let number = 2; PRIMES.length < 64; number++) {
  if (PRIMES.every((prime) => number % prime !== 0)) PRIMES.push(number);
}
// The standard defines its constants as the first 32 bits of the fractional parts of these roots.
const fractionBits = (root) => Math.floor((root % 1) * 2 ** 32);
const INITIAL_STATE = PRIMES.slice(0, 8).map((prime) => fractionBits(Math.sqrt(prime)));
const ROUND_CONSTANTS = PRIMES.map((prime) => fractionBits(Math.cbrt(prime)));

const rotateRight = (word, bits) => (word >>> bits) | (word << (32 - bits));

/** Returns the digest as an array of 32 bytes. The one-letter variables are the standard's. */
function sha256(bytes) {
  // The padding is the byte 0x80, then zeros, then the length in bits in the last 8 bytes of a block.
  const padded = new Uint8Array(Math.ceil((bytes.length + 9) / BLOCK_BYTES) * BLOCK_BYTES);
  const input = new DataView(padded.buffer);
  padded.set([...bytes, 0x80]);
  input.setUint32(padded.length - 4, bytes.length * 8);

  let state = INITIAL_STATE;
  for (let start = 0; start < padded.length; start += BLOCK_BYTES) {
    const words = new Uint32Array(64);
    for (let i = 0; i < 16; i++) words[i] = input.getUint32(start + 4 * i);
    for (let i = 16; i < 64; i++) {
      const sigma0 = rotateRight(words[i - 15], 7) ^ rotateRight(words[i - 15], 18) ^ (words[i - 15] >>> 3);
      const sigma1 = rotateRight(words[i - 2], 17) ^ rotateRight(words[i - 2], 19) ^ (words[i - 2] >>> 10);
      words[i] = words[i - 16] + sigma0 + words[i - 7] + sigma1;
    }
    let [a, b, c, d, e, f, g, h] = state;
    for (let i = 0; i < 64; i++) {
      const sum0 = rotateRight(a, 2) ^ rotateRight(a, 13) ^ rotateRight(a, 22);
      const sum1 = rotateRight(e, 6) ^ rotateRight(e, 11) ^ rotateRight(e, 25);
      const choice = (e & f) ^ (~e & g);
      const majority = (a & b) ^ (a & c) ^ (b & c);
      const t1 = h + sum1 + choice + ROUND_CONSTANTS[i] + words[i];
      const t2 = sum0 + majority;
      [a, b, c, d, e, f, g, h] = [(t1 + t2) | 0, a, b, c, (d + t1) | 0, e, f, g];
    }
    state = [a, b, c, d, e, f, g, h].map((word, i) => (word + state[i]) | 0);
  }
  return state.flatMap((word) => [24, 16, 8, 0].map((shift) => (word >>> shift) & 0xff));
}

export const toHex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");

/** Returns the HMAC of one string under another, in hexadecimal. It must match the hub's `sign` in credentials.py. */
export function sign(secret, message) {
  const [secretBytes, messageBytes] = [secret, message].map((text) => new TextEncoder().encode(text));
  const key = new Uint8Array(BLOCK_BYTES);
  key.set(secretBytes.length > BLOCK_BYTES ? sha256(secretBytes) : secretBytes);
  const inner = sha256([...key.map((byte) => byte ^ 0x36), ...messageBytes]);
  return toHex(sha256([...key.map((byte) => byte ^ 0x5c), ...inner]));
}

# shellcheck shell=bash
# Certificate authorities of a test's own.

# make_authority NAME [OPTION...]: writes NAME.pem and NAME.key, which anyone may read.
make_authority() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1 \
        -subj "/O=The  Lab/CN=$1" -addext keyUsage=keyCertSign,digitalSignature \
        -keyout "$1.key" -out "$1.pem" "${@:2}" 2>/dev/null
    chmod 644 "$1.key"
}

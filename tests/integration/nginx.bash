# shellcheck shell=bash disable=SC2034  # Read by the tests that load this file.
# A real nginx on every address of the far side, with a trusted certificate for the lab's names.

NGINX_HTTP=9080  # plain HTTP/1.1
NGINX_HTTPS=9443 # HTTP/2 and HTTP/1.1
NGINX_HTTP1=9444 # TLS with no HTTP/2

# start_nginx [DIRECTIVES]: DIRECTIVES go into its `server` block. It serves the files under
# $NGINX_ROOT, and PUT stores one there. Also:
#   /        says `hello from HOST over PROTOCOL`
#   /headers shows an HTTP/1 request's head as it arrived
#   /echo    sends the request's body back
start_nginx() {
    _nginx=$WORK/nginx
    NGINX_ROOT=$_nginx/www
    mkdir -p "$NGINX_ROOT"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1 -subj /O=nginx \
        -CA "$LAB/tls/ca.pem" -CAkey "$LAB/tls/ca.key" -addext basicConstraints=CA:FALSE \
        -addext "subjectAltName=$(printf 'DNS:%s,' {,\*.}{allowed,other,denied}.test)DNS:github.com" \
        -keyout "$_nginx/site.key" -out "$_nginx/site.pem" 2>"$_nginx/openssl.log"
    cat >"$_nginx/nginx.conf" <<END
load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;
daemon off;
master_process off;
user root;
pid nginx.pid;
events {}
http {
    log_format witness escape=none 'method=\$request_method host=\$host path=\$request_uri '
        'file=\$uri protocol=\$server_protocol status=\$status connection=\$connection';
    access_log access.log witness;
    $(printf '%s_temp_path temp; ' client_body proxy fastcgi uwsgi scgi)
    client_max_body_size 0;
    default_type text/plain;
    server {
        listen [::]:$NGINX_HTTP ipv6only=off;
        listen [::]:$NGINX_HTTPS ipv6only=off ssl http2;
        listen [::]:$NGINX_HTTP1 ipv6only=off ssl;
        ssl_protocols TLSv1.2 TLSv1.3;
        ssl_certificate site.pem;
        ssl_certificate_key site.key;
        root www;
        dav_methods PUT DELETE;
        create_full_put_path on;
        location = / { return 200 'hello from \$host over \$server_protocol\n'; }
        location = /headers { echo -n \$echo_client_request_headers; }
        location = /echo { echo_read_request_body; echo_request_body; }
        location = /.sync { access_log off; return 204; }
        ${1:-}
    }
}
END
    spawn in_far nginx -p "$_nginx" -c nginx.conf -e error.log
    wait_until _sync_nginx || fail "nginx did not start: $(<"$_nginx/error.log")"
}

# It is one process, so once it answers this it has logged each request that it answered before.
_sync_nginx() {
    in_far curl -sf --noproxy '*' "http://127.0.0.1:$NGINX_HTTP/.sync"
}

# nginx_requests [PATTERN]: prints what it has answered, and fails if nothing. PATTERN is for
# `grep -Ew`, on: method=M host=H path=AS-SENT file=AS-READ protocol=P status=N connection=N
nginx_requests() {
    _sync_nginx || return 2
    grep -aEw -e "${1:-.+}" "$_nginx/access.log"
}

nginx_forget() {
    _sync_nginx
    : >"$_nginx/access.log"
}

// Usage: node client.js SITE
// Prints the statuses of three GETs on one connection. Each ends with a DATA frame, and only the
// second has a body.
const session = require('node:http2').connect(process.argv[2]);

const get = (body) => new Promise((resolve) => {
    const stream = session.request({':path': '/'}, {endStream: false});
    stream.on('response', (fields) => resolve(fields[':status'])).resume().end(body);
});

Promise.all([get(), get('secret'), get()]).then((statuses) => {
    console.log(statuses.join(' '));
    session.close();
});

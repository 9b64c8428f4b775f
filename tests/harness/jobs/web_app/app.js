const show = (id, text) => { document.getElementById(id).textContent = text; };

const socket = new WebSocket(new URL("socket", location.href.replace("http", "ws")));
socket.onopen = () => socket.send("hello");
socket.onmessage = (message) => show("heard", message.data);

new EventSource("events").onmessage = (message) => show("streamed", message.data);

const response = await fetch("echo", {method: "PUT", headers: {"Content-Type": "application/json"}, body: "{}"});
show("fetched", (await response.json()).method);

package meter

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"

	"github.com/aws/smithy-go/eventstream"
)

// readFrames gives the scanner the JSON in each of Bedrock's binary frames.
func (m *Meter) readFrames(r *bufio.Reader) error {
	decoder, room := eventstream.NewDecoder(), make([]byte, 0, 1<<10)
	for {
		if _, err := r.Peek(1); err != nil {
			return err
		}
		frame, err := decoder.Decode(r, room)
		if err != nil {
			return io.ErrUnexpectedEOF
		}
		// InvokeModel wraps the model's own event, in base64.
		var wrapped struct{ Bytes []byte }
		if json.Unmarshal(frame.Payload, &wrapped) == nil && wrapped.Bytes != nil {
			frame.Payload = wrapped.Bytes
		}
		m.json.write(frame.Payload)
		m.json.restart()
		kind := frame.Headers.Get(":event-type")
		m.llm.terminal = kind != nil && kind.String() == "metadata" || bytes.Contains(frame.Payload, []byte(`"`+bedrockMetrics+`":{`))
	}
}

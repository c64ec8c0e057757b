package logs

import "slices"

// maxStreams is how many containers' streams may each be in the middle of a
// line at once. Past it, a piece is read as if it were a whole line.
const maxStreams = 100

// A joiner puts together the lines that Docker and CRI cut into pieces of 16 KiB. Pieces
// of other streams may come between them. It holds at most maxLine bytes in all.
type joiner []*pieces

type pieces struct {
	first  line
	stream string
	text   []byte
	long   bool // some text did not fit
}

// join takes the next piece. When that ends a line, it makes l the whole line.
func (j *joiner) join(l *line, c contents) (whole bool, err error) {
	i := slices.IndexFunc(*j, func(p *pieces) bool { return p.stream == c.stream && p.first.service == l.service })
	if i < 0 {
		if !c.partial || len(*j) == maxStreams {
			return true, nil
		}
		i = len(*j)
		*j = append(*j, &pieces{first: *l, stream: c.stream})
	}
	p, held := (*j)[i], len(c.text)
	for _, other := range *j {
		held += len(other.text)
	}
	p.long = p.long || held > maxLine
	if !p.long {
		p.text = append(p.text, c.text...)
	}
	if c.partial {
		return false, nil
	}
	*j = slices.Delete(*j, i, i+1)
	if p.long {
		return false, errLongLine
	}
	l.text, l.time = string(p.text), p.first.time
	return true, nil
}
